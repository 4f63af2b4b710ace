"""Which run is live, which runs came before it, and where their rows are.

The commit of the lists makes a run live. A run that is publishing now, or was killed doing so,
has replaced other tables already: those are *ahead*, and are read at an earlier version.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from coldrec_spark import columns
from coldrec_spark.errors import InputError
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.tables import Table, Tables
from coldrec_spark.stored.upgrade.format_2 import stamp_of

T = TypeVar("T", bound=Table)
_SAME_ROWS = ("SET TBLPROPERTIES", "VACUUM START", "VACUUM END", "OPTIMIZE")


class Generation(NamedTuple):
    """The versions of a table from one replacement of its rows to the next."""

    last_version: int
    stamp: Stamp


def live_run(tables: Tables[T], job: str) -> Stamp | None:
    """The stamp of the lists that a reader sees now."""
    return stamp_of(tables, columns.LISTS[job], None)


def is_ahead(name: str, stamp: Stamp | None, live: Stamp | None) -> bool:
    if stamp is None or stamp == live or stamp.action not in ("run", "rollback"):
        return False
    if live is None:
        return True
    own = live.model_run_id if name in columns.MODELS.values() else live.run_id
    return stamp.ticket > (live.published or live.ticket) and (
        stamp.run_id != own or stamp.action == "rollback"
    )


def as_of_run(tables: Tables[T], name: str, live: Stamp | None) -> T | None:
    """The table as that run left it."""
    if (latest := tables.find(name)) is None or not is_ahead(name, latest.stamp, live):
        return latest
    before = (
        generation
        for generation in generations(tables, name)
        if not is_ahead(name, generation.stamp, live)
    )
    return next((tables.find(name, commit.last_version) for commit in before), None)


def live_table(tables: Tables[T], job: str, name: str) -> T:
    if (table := as_of_run(tables, name, live_run(tables, job))) is None:
        raise InputError(f"There is no table {tables.where(name)}: run the job first.")
    return table


def generations(tables: Tables[T], name: str) -> list[Generation]:
    """The latest first.

    After a RESTORE, or once a commit is cleaned up, only the table tells its stamp.
    """
    if not (commits := tables.history(name)):
        return []
    starts = [
        commit for commit in commits if commit.operation not in _SAME_ROWS and not commit.is_append
    ]
    edges = [commits[0].version + 1, *(commit.version for commit in starts)]
    stamps = [commit.stamp for commit in starts]
    if edges[-1] > commits[-1].version:
        stamps.append(None)
    found = [
        (end - 1, stamp_of(tables, name, end - 1, stamp))
        for end, stamp in zip(edges, stamps, strict=False)
    ]
    return [Generation(version, stamp) for version, stamp in found if stamp]


def model_of(tables: Tables[T], job: str, run_id: str) -> T | None:
    """The latest version of the model's table that holds that run's model."""
    name = columns.MODELS[job]

    def versions() -> Iterator[T | None]:
        yield tables.find(name)
        for generation in sorted(
            generations(tables, name)[1:], key=lambda generation: generation.stamp.run_id != run_id
        ):
            yield tables.find(name, generation.last_version)

    for table in filter(None, versions()):
        if run_id in table.matching("part", ["header"], ["run_id"])[0].to_pylist():
            return table
    return None


def live_model(tables: Tables[T], job: str) -> tuple[T, Stamp]:
    """The live lists' model, or where there are no lists one that `save` wrote."""
    name = columns.MODELS[job]
    if (
        (stamp := live_run(tables, job)) is None
        and (stamp := stamp_of(tables, name, None))
        and stamp.action == "run"
    ):
        stamp = None
    if stamp is None:
        raise InputError(f"There is no model in {tables.where(name)}: run with mode: fit first.")
    if (table := model_of(tables, job, str(stamp.model_run_id))) is None:
        raise InputError(
            f"{tables.where(name)} does not hold the live lists' model, that of run "
            f"{stamp.model_run_id}: run with mode: fit."
        )
    return table, stamp
