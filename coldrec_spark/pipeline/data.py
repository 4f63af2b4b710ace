"""A job's inputs: the columns that it wants, read from files or from a user's DataFrames."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark.engine.runtime import Engine
from coldrec_spark.inputs.log_catalog import items_of
from coldrec_spark.inputs.reading import Input, read_input
from coldrec_spark.model.cells import shapes
from coldrec_spark.model.cells.conditions import mentions
from coldrec_spark.model.cells.shapes import ITEM, Sources, is_log
from coldrec_spark.model.cells.types import Types
from coldrec_spark.model.rules.pin_rows import check_count, pins_of
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.model.rules.products import renamed_columns
from coldrec_spark.pipeline import rules, variants
from coldrec_spark.progress import count, stage, warn
from coldrec_spark.settings.jobs import ContentSettings, JobSettings
from coldrec_spark.settings.source import IN_MEMORY, Period, Shape, Source

__all__ = ["ITEM", "Data", "Inputs", "is_log"]

Given = Source | DataFrame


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
    types: Mapping[str, Types] = field(default_factory=dict)
    """By input: how its columns were read. A log's `time` is of the kind `date` or `moment`."""

    def get(self, name: str) -> DataFrame | None:
        return self.frames.get(name)

    def under(self, key: str) -> dict[str, DataFrame]:
        return {
            name.removeprefix(f"{key}."): frame
            for name, frame in self.frames.items()
            if name.startswith(f"{key}.")
        }

    @property
    def logs(self) -> dict[str, DataFrame]:
        return {name: frame for name, frame in self.frames.items() if is_log(name)}

    @property
    def is_dated(self) -> bool:
        return "catalog" in self.frames and "published" in self.frames["catalog"].columns

    def having(self, frames: Mapping[str, DataFrame | None]) -> Data:
        merged = {**self.frames, **frames}
        return replace(
            self, frames={name: rows for name, rows in merged.items() if rows is not None}
        )


@dataclass
class Inputs:
    """Reads inputs for one run, and remembers what it saw."""

    engine: Engine
    settings: JobSettings
    seen: dict[str, Input] = field(default_factory=dict)
    _versions: dict[str, int] = field(default_factory=dict)

    def read(
        self, name: str, given: Given, shape: Shape, period: Period | None = None
    ) -> DataFrame:
        with stage(f"reading {name}"):
            self.seen[name] = found = read_input(
                self.engine.spark,
                name,
                given,
                shape,
                period,
                self._versions,
                self.settings.timezone,
            )
        count({f"{name}.{why}": rows for why, rows in found.skipped.items()})
        if found.undated:
            count({f"{name}.undated": found.undated})
        for warning in found.warnings:
            warn(warning)
        if bad := found.skipped.get("bad"):
            warn(f"Bad rows of {name} ({bad:,}) are left out, and kept in rejected_rows.")
        if unplaced := found.skipped.get("without_time"):
            warn(
                f"{unplaced:,} rows of {name} have no time, and are left out: others are later "
                "than as_of, so these may be too."
            )
        return found.frame

    def data(self, given: Mapping[str, Given], is_scoring: bool = False) -> Data:
        settings, frames = self.settings, dict[str, DataFrame]()
        sources = {
            name: own if isinstance(own, Source) else IN_MEMORY for name, own in given.items()
        }
        wanted = shapes.shapes_of(settings, sources, is_scoring)
        is_from_log = "catalog" in sources and sources["catalog"].from_log
        is_dated = False
        if "catalog" in given and not shapes.is_one_log(sources):
            period = Period("time" if is_from_log else "published", settings.moment + 1)
            rows = self.read("catalog", given["catalog"], wanted["catalog"], period)
            is_dated = not is_from_log and "published" in rows.columns
        for name in sorted(filter(is_log, given)):
            frames[name] = self._log(name, given[name], wanted[name], is_dated)
        if "catalog" in given:
            frames["catalog"] = self._catalog(sources)
        for name, shape in wanted.items():
            if name not in frames:
                frames[name] = self.read(name, given[name], shape)
        if "users" in given:
            columns = list(shapes.user_columns(settings, sources))
            same = shapes.matched_columns(settings)
            frames["users"] = rules.distinct(self.seen["users"], "user", "user_id", columns, same)
        if settings.variants:
            frames |= self._of_products(frames)
        data = Data(
            frames,
            {name: found.rows for name, found in self.seen.items()},
            self._pins(sources),
            types={name: found.types for name, found in self.seen.items()},
        )
        if isinstance(settings, ContentSettings) and settings.new_since and not data.is_dated:
            warn("new_since has no effect without a catalog that has a `published` column.")
        return data

    def _log(self, name: str, given: Given, shape: Shape, is_dated: bool) -> DataFrame:
        rows = self.read(name, given, shape, shapes.log_period(self.settings, is_dated))
        if self.settings.lookback_days and "time" not in rows.columns:
            warn(f"lookback_days does not limit {name}, which has no `time` column.")
        return rows.select(*(own for own in rows.columns if own in shapes.event_columns(shape)))

    def _catalog(self, sources: Sources) -> DataFrame:
        """One row for each item, with the rules' verdicts."""
        settings, columns = self.settings, list(shapes.item_columns(self.settings, sources))
        if sources["catalog"].from_log:
            log = self.seen["events" if shapes.is_one_log(sources) else "catalog"]
            assert log.with_anonymous is not None
            ruled = " ".join(settings.rules.conditions.values())
            named = [name for name in log.frame.columns if mentions(ruled, [name])]
            items = items_of(log.with_anonymous, (*columns, *named))
            types = (
                {**log.types, "published": log.types["time"]} if "time" in log.types else log.types
            )
            self.seen["catalog"] = Input(
                items, items.count(), log.version, is_kept=True, types=types, ids=log.ids
            )
            count({"items_from_log": self.seen["catalog"].rows})
        judged = rules.judged(self.seen["catalog"], settings, sources["catalog"])
        self.seen["catalog"] = replace(self.seen["catalog"], types=judged.types)
        same = shapes.matched_columns(settings)
        return rules.distinct(judged, "catalog", "item_id", columns, same)

    def _of_products(self, frames: Mapping[str, DataFrame]) -> dict[str, DataFrame]:
        """The catalog with its products, and the inputs in which an item stands for its product."""
        catalog = variants.with_products(frames["catalog"], self.settings)
        found, size = {"catalog": catalog}, self.seen["catalog"].rows
        for name, item_columns in renamed_columns(self.settings).items():
            for column in item_columns if name in frames else ():
                rows = found.get(name, frames[name])
                found[name] = variants.as_products(self.engine, rows, column, catalog, size)
        return found

    def _pins(self, sources: Sources) -> Pins | None:
        """Read the pins, of which there are at most MAX_PINS."""
        if "rules.pins" not in sources or not (found := self.seen["rules.pins"]).rows:
            return None
        label = sources["rules.pins"].label("rules.pins")
        check_count(found.rows, label)
        return pins_of(found.frame.toArrow(), self.settings, label)
