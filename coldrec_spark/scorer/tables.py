"""A job's inputs from pandas or Arrow tables, read as a run reads them, without Spark."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.columns import column_name
from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.kernels.arrays import (
    Array,
    ends_of,
    flatten,
    lists,
    lookup,
    offsets_of,
    single,
    taken,
)
from coldrec_spark.model.cells import arrays, conditions, shapes, texts
from coldrec_spark.model.cells.moments import date_flag
from coldrec_spark.model.cells.types import Types
from coldrec_spark.model.content.terms import TermField, Vocabulary
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.method import Model
from coldrec_spark.model.rules.availability import TITLE_LENGTH, plain_facts
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.model.rules.pin_rows import check_count, pins_of
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.model.rules.products import renamed_columns, variant_of
from coldrec_spark.scorer.conditions import Judge
from coldrec_spark.scorer.frames import (
    Frame,
    distinct,
    joint_values,
    nested_parts,
    read_frame,
    rule_values,
)
from coldrec_spark.settings.base import suggestion
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.rules import Columns
from coldrec_spark.settings.source import IN_MEMORY, Period
from coldrec_spark.stored.parts import Snapshot


@dataclass(frozen=True, eq=False)
class LocalInputs:
    """Checked and typed, and without what is later than `as_of`."""

    settings: JobSettings
    tables: Mapping[str, pa.Table]
    """By their key in the config, with our names for the columns. Times are UTC timestamps."""
    types: Mapping[str, Types]
    """By input: how its columns were read. A log's `time` is of the kind `date` or `moment`."""
    pins: Pins | None

    @property
    def is_dated(self) -> bool:
        return "catalog" in self.tables and "published" in self.tables["catalog"].column_names

    @property
    def is_date(self) -> Array:
        """For each row of a dated catalog, whether its `published` is a date, as `newness` asks."""
        return np.asarray(self.tables["catalog"][date_flag("published")])

    def log(self, name: str) -> pa.Table:
        """The rows that `histories` reads. A basket without a user is a user of its own."""
        rows = self.tables[name]
        columns = {own: rows[own] for own in rows.column_names}
        if "time" in columns:
            columns["time"] = rows["time"].cast(pa.int64())
        if "basket_id" in columns:
            baskets = columns.pop("basket_id")
            alone = pc.binary_join_element_wise(APART, baskets, "")
            if "user_id" in columns:
                columns |= {"user_id": pc.coalesce(rows["user_id"], alone), "basket": baskets}
            else:
                columns["user_id"] = alone
        return pa.table(columns)

    def items(self, vocabulary: Vocabulary, ids: pa.Array | None = None) -> pa.Table:
        """The facts, in which every item is new and in scope, and a column for each field.

        The rows are the catalog's, in its order. Without a catalog, `ids` are the items.
        """
        rows = self.tables["catalog"] if "catalog" in self.tables else pa.table({"item_id": ids})
        ids, own, rules = single(rows["item_id"]), rows.column_names, self.settings.rules
        facts: dict[str, Any] = {"barred": self._barred(ids), "listed": self._listed(rows)}
        facts |= {n: rows[n].cast(pa.int64()) for n in ("published", "expires") if n in own}
        if "_allowed" in own:
            facts |= {"allowed": rows["_allowed"].fill_null(False), "boosts": rows["_boosts"]}
        for name, column in (("match", rules.same), ("group", rules.group)):
            if column:
                facts[name] = joint_values(rows, column)
        facts |= {n: rows[f"_{n}"] for n in ("product_key", "variant_of") if f"_{n}" in own}
        facts |= self._place(rows)
        if titles := [name for name in shapes.title_columns(self.settings) if name in own]:
            facts["title"] = _titles(single(rows[titles[0]]))
        return self._with_fields(plain_facts(ids, **facts), rows, vocabulary, "fields")

    def users(self, vocabulary: Vocabulary) -> pa.Table:
        """`user_id`, `match`, any PLACE, and a column for each field."""
        rows = self.tables["users"]
        match = pa.nulls(rows.num_rows, pa.string())
        for name in shapes.matched_columns(self.settings):
            match = rule_values(single(rows[name]))
        found = pa.table({"user_id": rows["user_id"], "match": match, **self._place(rows)})
        return self._with_fields(found, rows, vocabulary, "user_fields")

    @staticmethod
    def titles(rows: pa.Table) -> pa.Table:
        """`item_id, title`, from a source's catalog. Of an item's several titles the first by the
        alphabet counts."""
        every = pa.table({"item_id": rows["item_id"], "title": _titles(single(rows["title"]))})
        firsts = every.group_by("item_id").aggregate([("title", "min")])
        return firsts.rename_columns({"title_min": "title"})

    def snapshot(self, model: Model) -> Snapshot:
        return Snapshot.of(model, self.pins, {}, self.types)

    def _place(self, rows: pa.Table) -> dict[str, pa.Array]:
        names = zip(PLACE, shapes.place_columns(self.settings), strict=False)
        return {ours: single(rows[theirs]) for ours, theirs in names}

    def _barred(self, ids: pa.Array) -> Array:
        barred = np.zeros(len(ids), bool)
        for name, must_be_in in (("rules.eligible_items", True), ("rules.blocked", False)):
            if name in self.tables:
                is_in = arrays.holds(pc.is_in(ids, single(self.tables[name]["item_id"])))
                barred |= is_in != must_be_in
        return barred

    def _listed(self, rows: pa.Table) -> pa.Array:
        """For each item, a list of its cells in each listed column."""
        columns = []
        for name in map(column_name, self.settings.listed_columns):
            cells = single(rows[name])
            if shapes.has_decimal_commas(self.settings, name, self.types["catalog"]):
                cells = pa.array(map(texts.with_point, cells.to_pylist()), pa.string())
            columns.append(arrays.as_lists(cells))
        by_column = pa.concat_arrays([pa.array([], pa.list_(pa.string())), *columns])
        by_item = np.arange(len(by_column)).reshape(len(columns), rows.num_rows).T.ravel()
        return lists(np.arange(rows.num_rows + 1) * len(columns), by_column.take(by_item))

    def _with_fields(
        self, found: pa.Table, rows: pa.Table, vocabulary: Vocabulary, section: str
    ) -> pa.Table:
        """Text is one string, a category a list, and the rest floats. `count` embeds the text."""
        key = found.column_names[0]
        for field in vocabulary.fields:
            side = self.tables.get(f"{section}.{field.table}")
            cells = _as_field(single((rows if side is None else side)[field.source]), field)
            if side is not None:
                cells = _gathered(cells, lookup(side[key], single(rows[key])), rows.num_rows, field)
            is_text = field.kind == "text" or field.embedding
            found = found.append_column(field.column, arrays.as_joined(cells) if is_text else cells)
        return found


def read_tables(settings: JobSettings, given: Mapping[str, Any]) -> LocalInputs:
    """`given` holds pandas or Arrow tables by their keys in the config, such as `rules.pins`."""
    sources = dict.fromkeys(given, IN_MEMORY)
    wanted = shapes.shapes_of(settings, sources)
    if unknown := sorted(given.keys() - wanted.keys()):
        raise ConfigError(f"'{unknown[0]}' is no input of this job.")
    frames, zone = dict[str, Frame](), settings.timezone
    if "catalog" in given:
        period = Period("published", settings.moment + 1)
        catalog = read_frame("catalog", given["catalog"], wanted["catalog"], period, zone)
        frames["catalog"] = _judged(catalog, settings)
    is_dated = "catalog" in frames and "published" in frames["catalog"].types
    for name, shape in wanted.items():
        if shapes.is_log(name):
            log = read_frame(name, given[name], shape, shapes.log_period(settings, is_dated), zone)
            own = [
                column for column in shapes.event_columns(shape) if column in log.rows.column_names
            ]
            frames[name] = Frame(log.rows.select(own), log.types)
        elif name != "catalog":
            frames[name] = read_frame(name, given[name], shape, None, zone)
    tables, same = (
        {name: frame.rows for name, frame in frames.items()},
        shapes.matched_columns(settings),
    )
    if "catalog" in tables:
        columns = list(shapes.item_columns(settings, sources))
        tables["catalog"] = distinct(tables["catalog"], "catalog", "item_id", columns, same)
    if "users" in tables:
        columns = list(shapes.user_columns(settings, sources))
        tables["users"] = distinct(tables["users"], "user", "user_id", columns, same)
    if settings.variants:
        tables |= _of_products(tables, settings, settings.variants)
    pins = None
    if "rules.pins" in tables and tables["rules.pins"].num_rows:
        check_count(tables["rules.pins"].num_rows, label := IN_MEMORY.label("rules.pins"))
        pins = pins_of(tables["rules.pins"], settings, label)
    return LocalInputs(settings, tables, {name: own.types for name, own in frames.items()}, pins)


def _of_products(
    tables: Mapping[str, pa.Table], settings: JobSettings, variants: Columns
) -> dict[str, pa.Table]:
    """The catalog with its products, and the inputs in which an item stands for its product."""
    catalog = tables["catalog"]
    ids, keys = single(catalog["item_id"]), joint_values(catalog, variants)
    published = catalog["published"] if "published" in catalog.column_names else ids
    firsts = variant_of(ids, keys, single(published))
    found = {
        "catalog": catalog.append_column("_product_key", keys).append_column("_variant_of", firsts)
    }
    for name, item_columns in renamed_columns(settings).items():
        for column in item_columns if name in tables else ():
            rows = found.get(name, tables[name])
            products = pc.coalesce(taken(firsts, lookup(rows[column], ids)), rows[column])
            found[name] = rows.set_column(rows.column_names.index(column), column, products)
    return found


def _judged(catalog: Frame, settings: JobSettings) -> Frame:
    """With `_allowed` and `_boosts`, as `pipeline.rules.judged` gives them."""
    rows, keyed = catalog.rows, settings.rules.conditions
    every = {name: single(rows[name]) for name in rows.column_names}
    every |= {
        path.lower(): part for name in list(every) for path, part in nested_parts(name, every[name])
    }
    filtered = shapes.filtered_columns(settings)
    columns = {name: every[name] for name in filtered}
    for key, condition in keyed.items():
        for path in conditions.columns_in(condition):
            if path not in every:
                raise ConfigError(
                    f"{key}: the catalog has no column '{path}'.{suggestion(path, every)}"
                )
            columns[path] = every[path]
    try:
        judge = Judge(columns, rows.num_rows, catalog.types, settings.timezone)
        judge = judge.with_own_types(keyed, filtered)
        allowed, boosts = judge.facts(keyed)
    except InputError as error:
        raise InputError(f"{IN_MEMORY.label('catalog')}: {error}") from None
    return Frame(
        rows.append_column("_allowed", allowed).append_column("_boosts", [boosts]), judge.types
    )


def _titles(cells: pa.Array) -> pa.Array:
    starts = pc.utf8_slice_codeunits(arrays.as_joined(cells), 0, TITLE_LENGTH)
    titles = pc.utf8_trim(pc.replace_substring_regex(starts, r"\s+", " "), " ")
    return pc.if_else(pc.equal(titles, ""), None, titles)


def _as_field(cells: pa.Array, field: TermField) -> pa.Array:
    if field.kind == "number":
        offsets = ends_of(np.asarray(cells.is_valid()))
        return lists(offsets, cells.drop_null().cast(pa.float32(), safe=False))
    return cells if field.kind == "vector" and not field.embedding else arrays.as_lists(cells)


def _gathered(cells: pa.Array, owners: Array, size: int, field: TermField) -> pa.Array:
    """A side table's cells by their owners: all words in order, or the largest numbers."""
    if field.is_dense and not field.embedding:
        largest: list[list[float]] = [[] for _ in range(size)]
        for owner, cell in zip(owners, cells.to_pylist(), strict=True):
            if owner >= 0:
                largest[owner] = max(largest[owner], cell)
        return pa.array(largest, cells.type)
    by = pa.table({"owner": owners, "text": arrays.as_joined(cells)})
    order = np.asarray(pc.sort_indices(by, [("owner", "ascending"), ("text", "ascending")]))
    order = order[owners[order] >= 0]
    offsets, values = flatten(cells.take(order))
    return lists(offsets[offsets_of(owners[order], size)], values)
