"""The personal job's inputs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pyspark.sql import DataFrame

from coldrec_spark.app.inputs import DOMAIN, Given, Inputs
from coldrec_spark.core.columns import column_name
from coldrec_spark.core.errors import ConfigError
from coldrec_spark.core.personal.settings import PersonalSettings
from coldrec_spark.core.terms import FieldSettings, load_models
from coldrec_spark.engine.stages import warn
from coldrec_spark.features.likes import without_zeros
from coldrec_spark.inputs.source import Kind, Shape
from coldrec_spark.personal.data import PersonalData


def personal_data(
    inputs: Inputs,
    settings: PersonalSettings,
    given: Mapping[str, Given | None],
    side_tables: Mapping[str, Given],
    user_side_tables: Mapping[str, Given],
) -> PersonalData:
    """`given` holds `events`, and maybe `catalog`, `users` and the rules' tables."""
    rules, events, catalog, users = settings.rules, *map(given.get, ("events", "catalog", "users"))
    assert events is not None
    if catalog is None and (settings.fields or rules.columns or rules.eligible):
        raise ConfigError("fields, rules.eligible, rules.same and rules.group need a `catalog`.")
    if users is None and (settings.user_fields or rules.same):
        raise ConfigError("user_fields and rules.same need `users`, with columns of those names.")
    load_models([*settings.fields.values(), *settings.user_fields.values()])

    # On the first day there are no events, and listed users get the newest items.
    shape = replace(DOMAIN, may_be_empty=users is not None and catalog is not None)
    rows = without_zeros(
        inputs.read("events", events, shape, "time"), settings.ratings.zero_is_unrated
    )
    data = PersonalData(rows, inputs.seen["events"].rows)
    if catalog is not None:
        wanted = _columns(settings.fields, side_tables, rules.columns)
        data = replace(data, catalog=inputs.catalog(catalog, wanted))
    if settings.new_since and not data.is_dated:
        warn("new_since has no effect without a catalog that has a `published` column.")
    if users is not None:
        same = [column_name(rules.same)] if rules.same else []
        wanted = _columns(settings.user_fields, user_side_tables, same)
        data = replace(data, users=inputs.users(users, wanted))

    def read_sides(key: str, id_column: str, tables: Mapping[str, Given]) -> dict[str, DataFrame]:
        fields: Mapping[str, FieldSettings] = getattr(settings, key)
        return {
            name: inputs.read(
                f"{key}.{name}", side, Shape({id_column: "id", **_columns({name: fields[name]})})
            )
            for name, side in tables.items()
        }

    return replace(
        data,
        side_tables=read_sides("fields", "item_id", side_tables),
        user_side_tables=read_sides("user_fields", "user_id", user_side_tables),
        rules=inputs.rule_tables(given, "user_id"),
    )


def _columns(
    fields: Mapping[str, FieldSettings], elsewhere: Iterable[str] = (), more: Iterable[str] = ()
) -> dict[str, Kind]:
    """The columns of the fields that are not `elsewhere`, and some more."""
    own: dict[str, Kind] = {
        column_name(field.column or name): "vector" if field.kind == "vector" else "any"
        for name, field in fields.items()
        if name not in elsewhere
    }
    return {**dict.fromkeys(more, "any"), **own}
