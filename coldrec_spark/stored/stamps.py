"""The stamp that says which run wrote a version of a table.

It stands twice. In the commit's `userMetadata` it lets the history be searched without opening
each version. In the metadata of the `run_id` column it is part of the table's own state, so it
outlives the log's cleanup, follows Delta's RESTORE, and is there when the table has no rows.
"""

from __future__ import annotations

import json
import time
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Literal

from pydantic import TypeAdapter

from coldrec_spark.errors import InputError
from coldrec_spark.settings.moments import End, epoch

FORMAT_VERSION = 4
STAMP_KEY = "coldrec"
TICKET_OWNER = "coldrec"
"""The application that Delta keeps the last ticket for."""
_END: TypeAdapter[End] = TypeAdapter(End)


@dataclass(frozen=True)
class Stamp:
    run_id: str
    as_of: str
    ticket: int = 0
    """Rises with every publication. Delta skips a commit whose ticket is not above the last."""
    action: Literal["run", "rollback", "erase", "save", "restore"] = "run"
    model_run_id: str | None = None
    rows: dict[str, int] | None = None
    """The rows of each input, which the next run's gates compare with."""
    format_version: int = FORMAT_VERSION
    lists: int | None = None
    rules: str | None = None
    """A fingerprint of the rules and their files."""
    retention_days: int | None = None
    published: int | None = None
    """The ticket under which these rows became live, if that was not this one."""
    pins_until: int | None = None
    """Up to this moment, all pins in the lists hold. None if that was not recorded."""
    events: dict[str, int] | None = None
    """The events of each kind in the logs, which the next run's gates compare with."""
    control: float | None = None
    """The share of the lists that was meant for the control group."""

    @property
    def moment(self) -> int:
        """`as_of`, or the publication if that came first, as it does when `as_of` is today's
        date."""
        published = (self.published or self.ticket) // 10**6
        if not self.as_of or self.action == "rollback":
            return published
        return min(self.as_of_moment, published or int(time.time()))

    @cached_property
    def as_of_moment(self) -> int:
        return epoch(_END.validate_python(self.as_of)) if self.as_of else self.ticket // 10**6

    def after(self, *current: Stamp | None) -> Stamp:
        """With the time in microseconds as its ticket, or more if another machine's clock ran
        ahead."""
        taken = [stamp.ticket + 2 for stamp in current if stamp]
        return replace(
            self, ticket=max([time.time_ns() // 1000, *taken]), format_version=FORMAT_VERSION
        )

    def to_json(self) -> str:
        return json.dumps({STAMP_KEY: asdict(self)})

    @staticmethod
    def parse(text: str | None, where: str) -> Stamp | None:
        if not text or not text.startswith(f'{{"{STAMP_KEY}"'):
            return None
        found = json.loads(text)[STAMP_KEY]
        if found["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{where} has format {found['format_version']}, and this coldrec reads up to "
                f"{FORMAT_VERSION}: upgrade coldrec."
            )
        return Stamp(
            **{field.name: found[field.name] for field in fields(Stamp) if field.name in found}
        )
