"""A job's inputs: the columns that it wants, read from files or from a user's DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.columns import column_name
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.inputs.conditions import mentions
from coldrec_spark.inputs.log_catalog import items_of, log_shape
from coldrec_spark.inputs.reading import Input, read_input
from coldrec_spark.model.rules.pins import MAX_PINS, Pins
from coldrec_spark.pipeline import rules
from coldrec_spark.progress import count, stage, warn
from coldrec_spark.settings.fields import FieldSettings
from coldrec_spark.settings.jobs import ContentSettings, JobSettings
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.source import Kind, Period, Shape, Source

Given = Source | DataFrame
ITEM: dict[str, Kind] = {"item_id": "id"}
_OF_EVENTS: dict[str, Kind] = {
    "time": "time",
    "weight": "count",
    "rating": "number",
    "quantity": "any",
}


@dataclass(frozen=True, eq=False)
class Data:
    """Checked and typed, and without what is later than `as_of`."""

    frames: Mapping[str, DataFrame]
    """By their key in the config, such as `catalog`, `domains.books` or `rules.blocked`."""
    sizes: Mapping[str, int]
    """About how many rows each has."""
    pins: Pins | None = None
    new_items: DataFrame | None = None
    """`item_id`: the new items, whatever the dates say. Evaluation holds items out with it."""
    hidden_pairs: pa.Table | None = None
    """Co-views that evaluation keeps out of training."""

    def get(self, name: str) -> DataFrame | None:
        return self.frames.get(name)

    def under(self, key: str) -> dict[str, DataFrame]:
        return {
            n.removeprefix(f"{key}."): one
            for n, one in self.frames.items()
            if n.startswith(f"{key}.")
        }

    @property
    def logs(self) -> dict[str, DataFrame]:
        return {n: one for n, one in self.frames.items() if is_log(n)}

    @property
    def is_dated(self) -> bool:
        return "catalog" in self.frames and "published" in self.frames["catalog"].columns

    def having(self, frames: Mapping[str, DataFrame | None]) -> Data:
        merged = {**self.frames, **frames}
        return replace(self, frames={name: one for name, one in merged.items() if one is not None})


def is_log(name: str) -> bool:
    return name == "events" or name.startswith("domains.")


@dataclass
class Inputs:
    """Reads inputs for one run, and remembers what it saw."""

    engine: Engine
    settings: JobSettings
    seen: dict[str, Input] = field(default_factory=dict)
    _versions: dict[str, int] = field(default_factory=dict)

    def read(
        self, name: str, given: Given, shape: Shape, by: str | None = None, start: int | None = None
    ) -> DataFrame:
        """`by` names the column that says when a row came to exist."""
        period = Period(by, self.settings.moment + 1, start) if by else None
        with stage(f"reading {name}"):
            self.seen[name] = found = read_input(
                self.engine.spark, name, given, shape, period, self._versions
            )
        count({f"{name}.{why}": rows for why, rows in found.skipped.items()})
        for warning in found.warnings:
            warn(warning)
        if bad := found.skipped.get("bad"):
            warn(f"{bad:,} bad rows of {name} are left out, and kept in rejected_rows.")
        return found.frame

    def data(self, given: Mapping[str, Given], is_scoring: bool = False) -> Data:
        """A saved model stands alone, so in scoring a domain may be empty."""
        settings, key, frames = self.settings, self.settings.KEY, {}
        same = [column_name(settings.rules.same)] if settings.rules.same else []
        ruled = [
            *same,
            *map(column_name, [*filter(None, [settings.rules.group]), *settings.listed_columns]),
        ]
        if "catalog" not in given and (settings.item_fields or ruled or settings.rules.conditions):
            raise ConfigError(
                "fields, attributes, shelves and the rules on columns need a `catalog`."
            )
        if "users" not in given and key == "user_id" and (settings.person_fields or same):
            raise ConfigError(
                "user_fields and rules.same need `users`, with columns of those names."
            )
        wanted = _columns(settings.item_fields, "fields", given, ruled)
        catalog, events = given.get("catalog"), given.get("events")
        is_from_log = isinstance(catalog, Source) and catalog.from_log
        is_one_log = is_from_log and isinstance(events, Source) and events.reads_as(catalog)
        if catalog is not None and not is_one_log:
            optional: dict[str, Kind] = {"published": "date", "expires": "date", "title": "any"}
            shape = Shape({**wanted, **ITEM}, optional, may_be_blank=wanted)
            if isinstance(catalog, Source) and is_from_log:
                shape = log_shape(catalog, wanted)
            frames["catalog"] = self.read(
                "catalog", catalog, shape, "time" if is_from_log else "published"
            )
        for name in sorted(filter(is_log, given)):
            # On the first day there are no events, and listed users get the newest items.
            may_be_empty = (is_scoring and name != "events") or (
                settings.JOB == "personal" and {"users", "catalog"} <= {*given}
            )
            is_dated = (
                "catalog" in frames and not is_from_log and "published" in frames["catalog"].columns
            )
            frames[name] = self._log(
                name, given[name], wanted if is_one_log else None, may_be_empty, is_dated
            )
        if is_from_log:
            log = self.seen["events" if is_one_log else "catalog"]
            assert log.with_anonymous is not None
            named = [
                n for n in log.frame.columns if mentions(" ".join(settings.rules.conditions), [n])
            ]
            frames["catalog"] = items_of(log.with_anonymous, (*wanted, *named))
            self.seen["catalog"] = Input(
                frames["catalog"], frames["catalog"].count(), log.version, is_kept=True
            )
            count({"items_from_log": self.seen["catalog"].rows})
        if catalog is not None:
            judged = replace(
                self.seen["catalog"], frame=rules.judged(frames["catalog"], settings.rules)
            )
            frames["catalog"] = rules.distinct(judged, "catalog", "item_id", tuple(wanted), same)
        if "users" in given:
            of_users = _columns(settings.person_fields, "user_fields", given, same)
            self.read(
                "users", given["users"], Shape({**of_users, "user_id": "id"}, may_be_blank=of_users)
            )
            frames["users"] = rules.distinct(
                self.seen["users"], "user", "user_id", tuple(of_users), same
            )
        for name, shape in self._shapes(given).items():
            if name in given:
                frames[name] = self.read(name, given[name], shape)
        data = Data(
            frames, {name: one.rows for name, one in self.seen.items()}, self._pins(given, frames)
        )
        if isinstance(settings, ContentSettings) and settings.new_since and not data.is_dated:
            warn("new_since has no effect without a catalog that has a `published` column.")
        return data

    def _log(
        self,
        name: str,
        given: Given,
        described: Mapping[str, Kind] | None,
        may_be_empty: bool,
        is_dated: bool,
    ) -> DataFrame:
        """`described` are the columns of a catalog that is taken from this log."""
        settings, is_for_items = self.settings, self.settings.KEY == "query_id"
        named = given.columns if isinstance(given, Source) else {}
        required: dict[str, Kind] = {"user_id": "user", **ITEM}
        optional, blank = dict(_OF_EVENTS), ["rating", *(described or ())]
        if is_for_items and named.get("basket_id") is not None:
            required = {"basket_id": "user", **ITEM}
            optional["user_id"] = "id"
            blank = [*blank, "user_id"]
        if settings.event_types and name == "events":
            required["type"] = "type"
        elif settings.event_types:
            optional["type"] = "type"
        elif named.get("type") is not None:
            raise ConfigError(
                f"{name} has a column `type`: say what its values mean in `event_types`."
            )
        if described is not None:
            required = {**described, **required}
            optional = {**optional, "expires": "date", "title": "any"}
        blank += ["weight"] * bool(settings.event_types)
        shape = Shape(required, optional, may_be_empty, blank, list(settings.event_types))
        # Older events still say what a user has had, and that an item without a date is old.
        start = settings.lookback_start if is_for_items and is_dated else None
        rows = self.read(name, given, shape, "time", start)
        if settings.lookback_days and "time" not in rows.columns:
            warn(f"lookback_days does not limit {name}, which has no `time` column.")
        own = [
            n
            for n in rows.columns
            if n in {"user_id", "basket_id", "type", *ITEM, *_OF_EVENTS} and n in shape.kinds
        ]
        return rows.select(*own)

    def _shapes(self, given: Mapping[str, Given]) -> dict[str, Shape]:
        key, ids = self.settings.KEY, Shape(ITEM, may_be_empty=True)
        shapes = {
            "coviews": Shape({"item_a": "id", "item_b": "id"}, {"count": "count"}),
            "queries": Shape(ITEM),
            "predict": Shape({"user_id": "id", **ITEM}),
            "rules.eligible_items": ids,
            "rules.blocked": ids,
            "rules.exclusions": Shape({key: "id", **ITEM}, may_be_empty=True),
            "rules.pins": Shape(
                {**ITEM, "rank": "number"},
                {key: "id", "from": "date", "until": "date"},
                True,
                [key],
            ),
        }
        shapes |= {
            name: Shape({**ITEM, "title": "any"})
            for name in given
            if name.startswith("source_catalogs.")
        }
        for section, own, fields in (
            ("fields", "item_id", self.settings.item_fields),
            ("user_fields", "user_id", self.settings.person_fields),
        ):
            for name, one in fields.items():
                column = _columns({name: one}, section, {})
                shapes[f"{section}.{name}"] = Shape({own: "id", **column}, may_be_blank=column)
        return shapes

    def _pins(self, given: Mapping[str, Given], frames: Mapping[str, DataFrame]) -> Pins | None:
        """Bound: MAX_PINS. A date in `until` is that day's end."""
        if (rows := frames.get("rules.pins")) is None or not self.seen["rules.pins"].rows:
            return None
        source, key = given["rules.pins"], self.settings.KEY
        label = (
            f"rules.pins ({source.path or source.table})" if isinstance(source, Source) else "pins"
        )
        if self.seen["rules.pins"].rows > MAX_PINS:
            raise InputError(f"{label} has over {MAX_PINS:,} rows.")
        if other := ({"user_id", "query_id"} - {key}) & {*rows.columns}:
            raise InputError(
                f"{label} has a column '{other.pop()}', but this job's lists go by '{key}'."
            )
        start, until = (
            F.unix_seconds(n) if n in rows.columns else F.lit(None).cast("long")
            for n in ("from", "until")
        )
        whose = F.col(key) if key in rows.columns else F.lit(None).cast("string")
        pins = rows.select(
            "item_id", "rank", whose, start, until + F.when(until % DAY == 0, DAY - 1).otherwise(0)
        )
        found = Pins(
            pins.toDF("item_id", "rank", "key", "from", "until").toArrow().combine_chunks()
        )
        found.check(self.settings.k, label)
        return found


def _columns(
    fields: Mapping[str, FieldSettings],
    section: str,
    given: Mapping[str, Given],
    more: Iterable[str] = (),
) -> dict[str, Kind]:
    """The columns of the fields that have no side table, and some more."""
    own: dict[str, Kind] = {
        column_name(field.column or name): field.kind
        if field.kind in ("vector", "number")
        else "any"
        for name, field in fields.items()
        if f"{section}.{name}" not in given
    }
    return {**dict.fromkeys(more, "any"), **own}
