"""What an export is asked to write."""

from __future__ import annotations

from dataclasses import dataclass

from coldrec_spark import columns
from coldrec_spark.commands import destinations
from coldrec_spark.engine.files import Files
from coldrec_spark.errors import ConfigError
from coldrec_spark.settings.config import Config

FORMATS = ("jsonl", "parquet", "csv")


@dataclass(frozen=True)
class ExportRequest:
    table: str
    destination: str
    kind: str
    is_one_file: bool
    is_flat: bool
    raw_keys: bool
    is_by_person: bool = False
    """The audiences are turned round, into a list for each user."""

    @staticmethod
    def of(
        config: Config,
        destination: str,
        kind: str | None,
        *,
        flat: bool,
        raw_keys: bool,
        audiences: bool,
        shelves: bool,
        by_person: bool = False,
    ) -> ExportRequest:
        """A destination that ends in a format's name is one file. Any other is a folder."""
        destination, table = destination.rstrip("/"), columns.LISTS[config.job]
        suffix = destination.rpartition(".")[2].lower()
        if (kind := kind or (suffix if suffix in FORMATS else "jsonl")) not in FORMATS:
            raise ConfigError(f"--format is one of {', '.join(FORMATS)}, not '{kind}'.")
        audiences |= by_person
        if audiences and shelves:
            raise ConfigError("Give --audiences or --shelves, not both.")
        if key := "audiences" if audiences else "shelves" if shelves else None:
            if not getattr(config, key, None):
                raise ConfigError(f"--{key} is for a config with `job: personal` and `{key}`.")
            table = columns.ITEM_AUDIENCES if audiences else columns.PERSONAL_SHELVES
        destinations.refuse_job_s_own(config, destination)
        return ExportRequest(table, destination, kind, suffix in FORMATS, flat, raw_keys, by_person)

    @property
    def judged_as(self) -> str:
        """The table whose rules hold for the rows. A person's mail is a list like any other."""
        return columns.PERSONAL_RECOMMENDATIONS if self.is_by_person else self.table

    @property
    def key(self) -> str:
        return columns.LIST_KEYS[self.judged_as]

    @property
    def entry(self) -> list[str]:
        """The columns of one recommendation."""
        shelf = ["shelf_rank", "shelf"] if self.table == columns.PERSONAL_SHELVES else []
        return [
            *shelf,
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
        return [self.key, *self.entry[:-3], "title", *self.entry[-3:], "run_id"]

    @property
    def guarded(self) -> list[str]:
        """The cells of a CSV file that get a ' before a formula."""
        ids = [self.key, self.entry[-4]] if self.is_flat else [self.key]
        texts = [
            name
            for name in ("shelf", "title", "reasons")
            if self.is_flat and name in self.flat_columns
        ]
        return ([] if self.raw_keys else ids) + texts

    def name_parts(self, files: Files, folder: str) -> None:
        """Spark calls lines of text .txt."""
        for part in files.children(folder):
            if part.name.endswith(".txt"):
                files.rename(part.path, part.path.removesuffix("txt") + "json")
