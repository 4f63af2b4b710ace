"""The tables that the Python API takes as arguments, by the keys that a config has for them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from coldrec_spark.errors import ConfigError
from coldrec_spark.settings.jobs import JobSettings

RULE_TABLES = ("eligible_items", "blocked", "exclusions", "pins")
SECTIONS = {
    "sides": "fields",
    "user_sides": "user_fields",
    "domains": "domains",
    "source_catalogs": "source_catalogs",
}
"""The arguments that hold several tables, by name."""
TABLE_ARGUMENTS = ("coviews", *RULE_TABLES, *SECTIONS)


def by_config_key(arguments: Mapping[str, Any], settings: JobSettings) -> dict[str, Any]:
    """`blocked` becomes `rules.blocked`, and so on. What is None is left out."""
    tables = {
        f"rules.{name}" if name in RULE_TABLES else name: table
        for name, table in arguments.items()
        if name not in SECTIONS and table is not None
    }
    for argument, section in SECTIONS.items():
        named = {} if arguments.get(argument) is None else arguments[argument]
        if not isinstance(named, Mapping):
            raise ConfigError(f"{argument} must map names to tables.")
        if unknown := sorted({*named} - {*getattr(settings, section, named)}):
            raise ConfigError(f"{argument}: {unknown} are not among the fields.")
        tables |= {f"{section}.{name}": table for name, table in named.items()}
    return tables
