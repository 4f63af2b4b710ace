"""Print docs/config.md from the settings classes."""

from __future__ import annotations

import json
import types
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from coldrec_spark.settings.base import nested_settings
from coldrec_spark.settings.config import CrossDomainConfig, ItemsConfig, PersonalConfig
from coldrec_spark.settings.output import Output
from coldrec_spark.settings.source import Source

OPENING = """# Config reference

`scripts/config_reference.py` generates this page from the settings classes.

A config is one YAML file. `--set a.b=value` overrides a key, and `--as-of` the moment. `${NAME}`
reads the environment. Relative paths start at the config file, also in `--set`. An unknown key
or a bad value exits 2 before Spark starts.
"""
NAMES = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "true or false",
    datetime: "date or moment",
    Source: "input",
    Output: "output",
}


def kind(annotation: Any) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return kind(parts[0])
    if origin is Literal:
        return ", ".join(f"`{part}`" for part in parts)
    if origin in (Union, types.UnionType):
        return " or ".join(kind(part) for part in parts if part is not type(None))
    if origin in (list, tuple):
        return f"list of {kind(parts[0])}"
    return "mapping" if origin is dict else NAMES.get(annotation, annotation.__name__)


def rows(settings: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in settings.model_fields.items():
        inner = nested_settings(field.annotation)
        if field.description:
            is_plain = not field.default_factory and field.default is not None
            default = (
                "required"
                if field.is_required()
                else f"`{json.dumps(field.default)}`"
                if is_plain
                else ""
            )
            yield (
                f"| `{prefix}{field.alias or name}` | {kind(field.annotation)} | {default} | "
                f"{' '.join(field.description.split())} |"
            )
        if inner not in (None, Source, Output):
            assert inner
            steps: dict[object, str] = {dict: ".NAME", tuple: "[]"}
            step = steps.get(get_origin(field.annotation), "")
            yield from rows(inner, f"{prefix}{name}{step}.")


def page() -> str:
    configs: dict[str, type[BaseModel]] = {
        "items": ItemsConfig,
        "personal": PersonalConfig,
        "cross_domain": CrossDomainConfig,
    }
    jobs = {job: list(rows(config)) for job, config in configs.items()}
    shared = [row for row in jobs["items"] if all(row in own for own in jobs.values())]
    sections = {
        **{f"`job: {job}`": [row for row in own if row not in shared] for job, own in jobs.items()},
        "All jobs": shared,
        "An input": list(rows(Source)),
        "An output": list(rows(Output)),
    }
    heading = "| key | takes | default | meaning |\n|---|---|---|---|\n"
    return OPENING + "".join(
        f"\n## {name}\n\n{heading}" + "\n".join(found) + "\n" for name, found in sections.items()
    )


if __name__ == "__main__":
    print(page(), end="")
