"""How a config names an input, and what a job wants of it."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from coldrec_spark.columns import column_name
from coldrec_spark.errors import InputError
from coldrec_spark.settings.base import Settings

# `user` is an id whose absence makes a row one to skip; `any` is left as it is. A `date` is a
# `time` that may also be a year or a spreadsheet's day number.
Kind = Literal["id", "user", "number", "count", "time", "date", "vector", "type", "any"]
EVENT_TYPE = r"(event|action|interaction|activity|behaviou?r|feedback)(type|name|kind)?|type"
"""The names that a column of event types goes by."""
GAP = "FILL_IN"
"""What `init` writes where it cannot tell."""


class EmptyInputError(InputError):
    """An input without rows."""

    def __init__(self, label: str, why: str = "") -> None:
        super().__init__(f"{label} is empty{why}.")


class Source(Settings):
    """An input. A plain string stands for `path`."""

    path: str | None = None
    """A file, a folder of parts, a glob or a URI. Relative to the config file."""
    table: str | None = None
    """A table in Spark's catalog, in place of `path`."""
    format: Literal["csv", "tsv", "json", "jsonl", "parquet", "delta"] | None = None
    """Default: from the name, or from what the folder holds."""
    options: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """Spark's reader options, such as `sep`, `quote`, `escape`, `nullValue` and `header`."""
    where: str | None = None
    """A SQL condition. Only rows that meet it are read."""
    columns: dict[str, str | int | None] = Field(default_factory=dict)
    """Our name to yours, to a position from 0, or to `null` for none: `{item_id: movieId}`."""
    names: list[str] | None = None
    """The names of all columns, for a file without a header."""
    encoding: str = "utf-8"
    """The text's encoding, such as `windows-1252` or `utf-16`."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 01/02/2024 where no value in the column settles it."""
    date_format: str | None = None
    """The pattern of this input's dates, as Spark (`dd/MM/yyyy HH:mm`) or strftime writes it."""
    decimal: Literal[".", ","] | None = None
    """How to read 1,234 where no value in the column settles it."""
    max_bad_share: float = Field(0, ge=0, lt=1)
    """Tolerate this share of bad rows, and keep them in the `rejected_rows` table."""
    from_log: bool = False
    """For `catalog`: take the items from a log, by default from that of `events`."""
    skip_old_partitions: bool = True
    """In the item job, with `lookback_days`, do not read partitions such as `day=2020-01-31`
    that lie before it."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, given: Any) -> Any:
        given = {"path": given} if isinstance(given, str) else given
        if isinstance(given, dict):
            if bool(given.get("path")) == bool(given.get("table")):
                raise ValueError("give either `path` or `table`")
            if isinstance(options := given.get("options"), dict) and "encoding" in options:
                raise ValueError("`encoding` is a key of the input, and not of its `options`")
        return given

    @field_validator("columns")
    @classmethod
    def _no_gap(cls, columns: dict[str, str | int | None]) -> dict[str, str | int | None]:
        if gaps := [name for name, theirs in columns.items() if theirs == GAP]:
            raise ValueError(f"replace {GAP} with the name of the column that holds {gaps[0]}")
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name.removesuffix("-sig")
        except LookupError:
            raise ValueError(f"'{name}' is no known encoding") from None

    def theirs(self, ours: str) -> str:
        """The name that the input has for one of our columns."""
        named = (theirs for name, theirs in self.columns.items() if column_name(name) == ours)
        return str(next(named, ours))

    def label(self, name: str) -> str:
        """How messages name this input, given its key in the config."""
        return f"{name} ({self.path or self.table})"

    def reads_as(self, other: object) -> bool:
        """Whether both give the same rows, so that one reading serves."""
        return (
            isinstance(other, Source)
            and other.model_copy(update={"from_log": False}).model_dump() == self.model_dump()
        )

    def switches_off(self, ours: str) -> bool:
        return any(column_name(n) == ours and theirs is None for n, theirs in self.columns.items())

    @property
    def quote(self) -> str:
        """A separator such as `::` is chosen so that no cell needs quotes."""
        separator = self.reader_options.get("sep", "").replace("\\t", "\t")
        return self.reader_options.get("quote", '"' * (len(separator) < 2))

    @property
    def reader_options(self) -> dict[str, str]:
        """In lower case, since Spark ignores the case of the keys."""
        return {
            key.lower(): str(value).lower() if isinstance(value, bool) else str(value)
            for key, value in self.options.items()
        }


IN_MEMORY = Source(table="a DataFrame")
"""Stands for the settings of an input that a program hands over."""


@dataclass(frozen=True)
class Shape:
    """The columns that a job wants of an input."""

    required: Mapping[str, Kind]
    optional: Mapping[str, Kind] = field(default_factory=dict)
    may_be_empty: bool = False
    may_be_blank: Collection[str] = ()
    """The columns in which an empty cell is no fault."""
    event_types: Collection[str] = ()
    """The values that the column `type` may hold."""
    ignored_types: Collection[str] = ()
    """Those of them whose rows mean nothing, and so need nothing else."""
    is_closed: bool = False
    """Any other column is an error, since it may be meant to narrow a rule."""
    may_have_total: bool = False
    """It has a row for each item, to which a spreadsheet may have added a total."""
    limits: Mapping[str, float] = field(default_factory=dict)
    """For some columns of numbers, how far from 0 a value may be."""

    @property
    def kinds(self) -> dict[str, Kind]:
        return {**self.optional, **self.required}

    @property
    def ids(self) -> list[str]:
        """The columns that are text, whatever their values look like."""
        return [name for name, kind in self.kinds.items() if kind in ("id", "user", "type")]


@dataclass(frozen=True)
class Period:
    """The rows that exist for a run, by one time column, in epoch seconds."""

    column: str
    end: int
    start: int | None = None

    @property
    def condition(self) -> str:
        """The condition in SQL. A row without a time is always there."""
        time = f"unix_seconds(`{self.column}`)"
        since = "" if self.start is None else f" AND {time} >= {self.start}"
        return f"coalesce({time} < {self.end}{since}, true)"
