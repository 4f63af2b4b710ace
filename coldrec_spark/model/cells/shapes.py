"""The columns that a job wants of each input. A run and `Scorer.fit` both ask here."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from coldrec_spark.columns import column_name
from coldrec_spark.errors import ConfigError
from coldrec_spark.model.cells.types import Types
from coldrec_spark.settings.fields import FieldSettings
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.rules import names_in
from coldrec_spark.settings.source import Kind, Period, Shape, Source

ITEM: dict[str, Kind] = {"item_id": "id"}
OF_EVENTS: dict[str, Kind] = {
    "time": "time",
    "weight": "count",
    "rating": "number",
    "quantity": "number",
}
TOTAL = r"(?i)^((grand |sub ?)?totals?|sum|summe|gesamt(summe|ergebnis)?|total g.n.ral|totale):?$"
"""The id of a spreadsheet's last row. That row has no date, and no word in any field."""
_DESCRIBING: dict[str, Kind] = {"expires": "date", "title": "any"}
Sources = Mapping[str, Source]
"""The inputs by their keys in the config, such as `catalog`, `domains.books` or `rules.pins`."""


def is_log(name: str) -> bool:
    return name == "events" or name.startswith("domains.")


def is_one_log(given: Sources) -> bool:
    """Whether the catalog is taken from the very rows of `events`."""
    catalog, events = given.get("catalog"), given.get("events")
    return bool(catalog and catalog.from_log and events and events.reads_as(catalog))


def matched_columns(settings: JobSettings) -> list[str]:
    """The column of `rules.same`, if there is one."""
    return [column_name(settings.rules.same)] if settings.rules.same else []


def place_columns(settings: JobSettings) -> dict[str, float]:
    """Those of `rules.near`, the latitude first, each with the largest value that it may hold."""
    near = settings.rules.near
    return dict(zip(names_in(near.columns), (90, 180), strict=True)) if near else {}


def item_columns(settings: JobSettings, given: Sources) -> dict[str, Kind]:
    """The columns that the settings name in the catalog."""
    ruled = [*matched_columns(settings), *names_in(settings.rules.group)]
    ruled += [*names_in(settings.variants), *map(column_name, settings.listed_columns)]
    return _columns(settings.item_fields, "fields", given, ruled) | _places(settings)


def user_columns(settings: JobSettings, given: Sources) -> dict[str, Kind]:
    """The columns that the settings name in `users`."""
    own = _columns(settings.person_fields, "user_fields", given, matched_columns(settings))
    return own | _places(settings)


def filtered_columns(settings: JobSettings) -> list[str]:
    """The attributes that may be numbers. A shelf's name stays as it was written."""
    others = settings.listed_columns[len(settings.attributes) :]
    return [
        column_name(name)
        for name in settings.attributes
        if not settings.separator_of(name) and column_name(name) not in map(column_name, others)
    ]


def has_decimal_commas(settings: JobSettings, name: str, types: Types) -> bool:
    """Whether an attribute's cells must be rewritten, so that filters read them as the run did."""
    column = types.get(name)
    is_written = column is not None and column.is_written and column.decimal == ","
    return is_written and name in filtered_columns(settings)


def deciding(wanted: Iterable[str], present: Collection[str]) -> list[str]:
    """The columns whose least text decides between equally good rows of one id."""
    return sorted(name for name in {*wanted, "title", "name", "_boosts"} if name in present)


def title_columns(settings: JobSettings) -> list[str]:
    """The first of these that a catalog has holds its titles."""
    texts = (
        column_name(field.column or name)
        for name, field in settings.item_fields.items()
        if field.kind == "text"
    )
    return ["title", "name", *texts]


def shapes_of(settings: JobSettings, given: Sources, is_scoring: bool = False) -> dict[str, Shape]:
    """The shape of each given input.

    A saved model stands alone, so in scoring a domain may be empty.
    """
    wanted, of_users = item_columns(settings, given), user_columns(settings, given)
    key = settings.KEY
    if "catalog" not in given and (settings.item_fields or wanted or settings.rules.conditions):
        raise ConfigError(
            "fields, attributes, shelves, variants and the rules on columns need a `catalog`."
        )
    if "users" not in given and key == "user_id" and (settings.person_fields or of_users):
        raise ConfigError(
            "user_fields and rules.same need `users`, with columns of those names. So does "
            "rules.near."
        )
    listed = Shape(ITEM, may_be_empty=True, is_closed=True)
    shapes = {
        "catalog": _catalog(settings, given, wanted),
        "users": Shape({**of_users, "user_id": "id"}, may_be_blank=of_users),
        "coviews": Shape({"item_a": "id", "item_b": "id"}, {"count": "count"}),
        "queries": Shape(ITEM),
        "predict": Shape({"user_id": "id", **ITEM}),
        "rules.eligible_items": listed,
        "rules.blocked": listed,
        "rules.exclusions": Shape({key: "id", **ITEM}, may_be_empty=True, is_closed=True),
        "rules.pins": Shape(
            {**ITEM, "rank": "number"},
            {key: "id", "from": "date", "until": "date"},
            may_be_empty=True,
            may_be_blank=[key],
            is_closed=True,
        ),
    }
    for name in given:
        if is_log(name):
            shapes[name] = _log(settings, given, name, is_scoring)
        elif name.startswith("source_catalogs."):
            shapes[name] = Shape({**ITEM, "title": "any"})
    for section, whose, fields in (
        ("fields", "item_id", settings.item_fields),
        ("user_fields", "user_id", settings.person_fields),
    ):
        for name, field in fields.items():
            column = _columns({name: field}, section, {})
            shapes[f"{section}.{name}"] = Shape({whose: "id", **column}, may_be_blank=column)
    for name in ("catalog", "users", *(["events"] if is_one_log(given) else [])):
        shapes[name] = replace(shapes[name], limits=place_columns(settings))
    return {name: shape for name, shape in shapes.items() if name in given}


def log_period(settings: JobSettings, is_dated: bool) -> Period:
    """Older events still say what a user has had, and that an item without a date is old."""
    is_cut = settings.KEY == "query_id" and is_dated
    return Period("time", settings.moment + 1, settings.lookback_start if is_cut else None)


def event_columns(shape: Shape) -> list[str]:
    """Those of a log's columns that describe its events, and not its items."""
    return [n for n in ("user_id", "basket_id", "type", *ITEM, *OF_EVENTS) if n in shape.kinds]


def _catalog(settings: JobSettings, given: Sources, wanted: Mapping[str, Kind]) -> Shape:
    if "catalog" in given and given["catalog"].from_log:
        # A row without a user still shows that its item exists.
        ignored = _ignored_types(settings)
        optional: dict[str, Kind] = {"time": "time", **_DESCRIBING}
        if ignored:
            optional["type"] = "type"
        return Shape({**wanted, **ITEM}, optional, may_be_blank=wanted, ignored_types=ignored)
    optional = {"published": "date", **_DESCRIBING}
    # A date stays one when a rule or an attribute names it.
    named = {
        name: optional.get(name, kind) if kind == "any" else kind for name, kind in wanted.items()
    }
    return Shape({**named, **ITEM}, optional, may_be_blank=wanted, may_have_total=True)


def _log(settings: JobSettings, given: Sources, name: str, is_scoring: bool) -> Shape:
    named = given[name].columns
    required: dict[str, Kind] = {"user_id": "user", **ITEM}
    optional, blank = dict(OF_EVENTS), ["rating", "quantity"]
    if settings.KEY == "query_id" and named.get("basket_id") is not None:
        required = {"basket_id": "user", **ITEM}
        optional["user_id"] = "id"
        blank.append("user_id")
    if settings.event_types:
        (required if name == "events" else optional)["type"] = "type"
        blank.append("weight")
    elif named.get("type") is not None:
        raise ConfigError(f"{name} has a column `type`: say what its values mean in `event_types`.")
    if is_one_log(given):
        described = item_columns(settings, given)
        required, optional = {**described, **required}, {**optional, **_DESCRIBING}
        blank += described
    # On the first day there are no events, and listed users get the newest items.
    is_first_day = settings.JOB == "personal" and {"users", "catalog"} <= {*given}
    may_be_empty = is_first_day or (is_scoring and name != "events")
    return Shape(
        required,
        optional,
        may_be_empty,
        blank,
        list(settings.event_types),
        _ignored_types(settings),
    )


def _places(settings: JobSettings) -> dict[str, Kind]:
    return dict.fromkeys(place_columns(settings), "number")


def _ignored_types(settings: JobSettings) -> list[str]:
    return [name for name, meaning in settings.event_types.items() if meaning == "ignore"]


def _columns(
    fields: Mapping[str, FieldSettings], section: str, given: Sources, more: Iterable[str] = ()
) -> dict[str, Kind]:
    """The columns of the fields that have no side table, and some more."""
    own: dict[str, Kind] = dict.fromkeys(more, "any")
    for name, field in fields.items():
        if f"{section}.{name}" not in given:
            kind: Kind = field.kind if field.kind in ("vector", "number") else "any"
            own[column_name(field.column or name)] = kind
    return own
