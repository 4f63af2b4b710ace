"""The strict base of every settings class, and errors that name the key."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from typing import Any, ClassVar, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from coldrec_spark.core.columns import column_name
from coldrec_spark.core.errors import ConfigError

MAX_LIST_LENGTH = 10_000
DAY = 86_400


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _no_flag_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            raise ValueError("true and false (in YAML also yes, no, on and off) do not fit here")
        return value


class EngineSettings(Settings):
    """Settings that change speed and memory, and never the lists."""

    kernel: Literal["numba", "scipy"] = "numba"
    """The join's and solvers' kernels. `scipy` is far slower, for clusters without Numba."""
    neighbors: Literal["auto", "graphframes", "compiled"] = "auto"
    """The neighbour search. `auto`: GraphFrames for `paper` and for graphs over `broadcast_mb`."""
    broadcast_mb: float = Field(512, ge=0)
    """Candidates are broadcast up to this size, and joined block by block above it."""
    block_mb: float = Field(64, gt=0, le=1024)
    """The size of a block of candidates, queries or users."""
    partitions: int | None = Field(None, ge=1)
    """Tasks in the Python stages. Default: Spark's default parallelism."""
    driver_mb: float | None = Field(None, gt=0)
    """Memory allowed for the driver's matrices. Default: half of the driver machine's."""


class EventSettings(Settings):
    window_hours: float | None = Field(None, gt=0)
    """Two views are a co-view only within this time of each other."""
    max_items_per_user: int = Field(200, ge=2)
    """Only a user's latest items count, so that one bot cannot make pairs without end."""


class RuleSettings(Settings):
    eligible: str | None = None
    """A SQL condition on the catalog. Only items that meet it are recommended."""
    same: str | None = None
    """A catalog column that must equal the query item's, or the user's in `users`."""
    group: str | None = None
    """A catalog column. A list holds at most `max_per_group` items with one value of it."""
    max_per_group: int = Field(1, ge=1)
    """The most items of one group in a list."""

    @property
    def cap(self) -> int:
        return self.max_per_group if self.group else 0

    @property
    def columns(self) -> list[str]:
        return [column_name(name) for name in (self.same, self.group) if name]


class JobSettings(Settings):
    FITTED: ClassVar[tuple[str, ...]] = ()
    """The settings that a model is fitted with, and that scoring must therefore keep."""

    method: str
    k: int = Field(30, ge=1, le=MAX_LIST_LENGTH)
    """The length of each list."""
    as_of: date = Field(default_factory=lambda: datetime.now(UTC).date())
    """The run's date, by default today in UTC. Later items and events do not exist for it."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds every sample, cap, hold-out and random start."""
    reasons: bool | None = None
    """Fill the `reasons` column. Default: on for `hybrid`."""
    popularity: float = Field(0.5, ge=0, le=1)
    """From 0, distinctive lists, to 1, popular ones. `paper` and `cosine` ignore it."""
    engine: EngineSettings = EngineSettings()
    rules: RuleSettings = RuleSettings()

    @property
    def explains(self) -> bool:
        return self.method == "hybrid" if self.reasons is None else self.reasons

    @field_validator("as_of", mode="before")
    @classmethod
    def _day_of_a_timestamp(cls, value: Any) -> Any:
        if isinstance(value, str) and len(value) > 10:
            value = datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return (value.astimezone(UTC) if value.tzinfo else value).date()
        return value


def day_number(day: date) -> int:
    return (day - date(1970, 1, 1)).days


def epoch(day: date) -> int:
    """The first second of a day, in UTC."""
    return day_number(day) * DAY


def suggestion(word: object, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(str(word), list(choices), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


S = TypeVar("S", bound=BaseModel)


def validated(kind: type[S], values: Mapping[str, Any], where: str = "settings") -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = [_describe(kind, problem) for problem in error.errors()]
        raise ConfigError(f"{where}: " + "\n  ".join(problems)) from None


def _describe(kind: type[BaseModel], problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        siblings = _section(kind, problem["loc"][:-1]).model_fields
        return f"unknown key '{key}'.{suggestion(problem['loc'][-1], siblings)}"
    if problem["type"] == "missing":
        return f"the key '{key}' is required."
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("tuple_type", "list_type"):
        message = "give a list, as in [one, two]"
    elif problem["type"].startswith("date_"):
        message = "give a date as YYYY-MM-DD"
    if problem["type"] == "literal_error":
        choices = problem["ctx"]["expected"].split("'")[1::2]
        return f"{key}: {message}, not {problem['input']!r}.{suggestion(problem['input'], choices)}"
    return f"{key}: {message}." if key else f"{message}."


def _section(kind: type[BaseModel], path: Iterable[Any]) -> type[BaseModel]:
    for part in path:
        if part in kind.model_fields:
            kind = nested_settings(kind.model_fields[part].annotation) or kind
    return kind


def nested_settings(annotation: Any) -> type[BaseModel] | None:
    """The settings class inside an annotation such as `dict[str, X]` or `X | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(nested_settings, get_args(annotation))), None)
