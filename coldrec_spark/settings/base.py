"""The strict base of every settings class, and errors that name the key."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from coldrec_spark.errors import ConfigError

MAX_LIST_LENGTH = 10_000


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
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
    hashing: Literal["auto", "spark_ml", "arrow"] = "auto"
    """`arrow` is Spark ML's faster twin. `auto`: Spark ML for `paper` and up to 20,000 items."""
    broadcast_mb: float = Field(512, ge=0)
    """Candidates are broadcast up to this size, and joined block by block above it."""
    block_mb: float = Field(64, gt=0, le=1024)
    """The size of a block of candidates, queries or users."""
    partitions: int | None = Field(None, ge=1)
    """Tasks in the Python stages. Default: by the data's size, up to Spark's cores."""
    driver_mb: float | None = Field(None, gt=0)
    """Memory allowed for the driver's matrices. Default: half of the driver machine's."""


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
    elif problem["type"].startswith("date"):
        message = "give a date as YYYY-MM-DD, or a moment as YYYY-MM-DDTHH:MM"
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
