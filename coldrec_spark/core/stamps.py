"""The stamp that says which run wrote a version of a table.

It stands twice. In the commit's `userMetadata` it lets the history be searched without opening
each version. In the metadata of the `run_id` column it is part of the table's own state, so it
outlives the log's cleanup, follows Delta's RESTORE, and is there when the table has no rows.
Format 1 has it in the commit alone.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Literal

from coldrec_spark.core.errors import InputError

FORMAT_VERSION = 2
STAMP_KEY = "coldrec"
Action = Literal["run", "rollback", "erase", "save"]


@dataclass(frozen=True)
class Stamp:
    run_id: str
    as_of: str
    ticket: int = 0
    """Rises with every publication. Delta skips a commit whose ticket is not above the last."""
    action: Action = "run"
    model_run_id: str | None = None
    rows: dict[str, int] | None = None
    """The rows of each input, which the next run's gates compare with."""
    format_version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return json.dumps({STAMP_KEY: asdict(self)})

    @staticmethod
    def parse(text: str | None, where: str) -> Stamp | None:
        if not text or not text.startswith(f'{{"{STAMP_KEY}"'):
            return None
        found = json.loads(text)[STAMP_KEY]
        check_format(found["format_version"], where)
        found.pop("version", None)
        return Stamp(**found)


def check_format(version: int, what: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{what} has format {version}, and this coldrec reads up to {FORMAT_VERSION}: "
            "upgrade coldrec."
        )
