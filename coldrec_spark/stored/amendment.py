"""What a rollback adds to the snapshot of the run that it restores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from coldrec_spark.model.cells.types import Types
from coldrec_spark.model.rules.outgoing import RulesInForce
from coldrec_spark.storable import storable
from coldrec_spark.stored.parts import Snapshot


@storable
@dataclass(frozen=True)
class Amendment:
    """That day's rules, and how the inputs that they judge were read."""

    in_force: RulesInForce
    """The rules are as they were written, and the pins name no user."""
    timezone: str
    columns: Mapping[str, Mapping[str, str]]
    types: Mapping[str, Types]
    spark_only: Sequence[str]
    """As in a Snapshot, of that day's conditions."""
    variants: Sequence[str] = ()

    def applied_to(self, snapshot: Snapshot) -> Snapshot:
        """The model's own columns are still read as in its run, unless they were read that day."""
        changes = {
            "rules": self.in_force.rules,
            "timezone": self.timezone,
            "variants": tuple(self.variants) or None,
        }
        settings = snapshot.model.settings.model_copy(update=changes)
        columns, types = dict(snapshot.columns), dict(snapshot.types)
        for name, today in self.types.items():
            columns[name] = {**columns.get(name, {}), **self.columns.get(name, {})}
            types[name] = {**types.get(name, {}), **today}
        model = replace(snapshot.model, settings=settings)
        amended = Snapshot.of(model, self.in_force.pins, columns, types)
        return replace(amended, spark_only=self.spark_only)
