"""What an export is asked to write."""

from __future__ import annotations

from dataclasses import dataclass

from coldrec_spark.app import destinations
from coldrec_spark.app.config import Config
from coldrec_spark.core import columns
from coldrec_spark.core.errors import ConfigError

FORMATS = ("jsonl", "parquet", "csv")
# A spreadsheet would run a cell that starts like a formula, unless it is a whole number.
FORMULA, WHOLE_NUMBER = r"^[=+\-@\t\r]", r"^-?\d+$"
BETWEEN_REASONS = " | "


@dataclass(frozen=True)
class Request:
    table: str
    destination: str
    kind: str
    is_one_file: bool
    is_flat: bool
    raw_keys: bool

    @staticmethod
    def of(
        config: Config,
        destination: str,
        kind: str | None,
        *,
        flat: bool,
        raw_keys: bool,
        audiences: bool,
    ) -> Request:
        """A destination that ends in a format's name is one file. Any other is a folder."""
        destination = destination.rstrip("/")
        suffix = destination.rpartition(".")[2].lower()
        if (kind := kind or (suffix if suffix in FORMATS else "jsonl")) not in FORMATS:
            raise ConfigError(f"--format is one of {', '.join(FORMATS)}, not '{kind}'.")
        if audiences and not getattr(config, "audiences", None):
            raise ConfigError("--audiences is for a config with `job: personal` and `audiences`.")
        destinations.refuse_job_s_own(config, destination)
        table = columns.ITEM_AUDIENCES if audiences else columns.LISTS[config.job]
        return Request(table, destination, kind, suffix in FORMATS, flat, raw_keys)

    @property
    def key(self) -> str:
        return columns.LIST_KEYS[self.table]

    @property
    def entry(self) -> list[str]:
        """The columns of one recommendation."""
        return [
            "rank",
            "user_id" if self.key == "item_id" else "item_id",
            "score",
            "origin",
            "reasons",
        ]

    @property
    def entries(self) -> str:
        """The name of a key's list."""
        return "users" if self.key == "item_id" else "items"

    @property
    def flat_columns(self) -> list[str]:
        return [self.key, *self.entry[:2], "title", *self.entry[2:], "run_id"]

    @property
    def guarded(self) -> list[str]:
        """The cells of a CSV file that get a ' before a formula."""
        ids = [self.key, self.entry[1]] if self.is_flat else [self.key]
        return ([] if self.raw_keys else ids) + (["title", "reasons"] if self.is_flat else [])
