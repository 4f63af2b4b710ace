"""A caller's rows as the batches that a run gives its model."""

from __future__ import annotations

import math
import re
import time
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.columns import column_name
from coldrec_spark.errors import InputError
from coldrec_spark.kernels.arrays import (
    Array,
    Index,
    flatten,
    lists,
    lookup,
    numbers,
    single,
    taken,
)
from coldrec_spark.model.cells import conditions, faults, shapes, texts
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import LOAN
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.events.fold import Meaning
from coldrec_spark.model.events.histories import APART, EXCLUDED, LISTED, qualified
from coldrec_spark.model.method import Model
from coldrec_spark.model.personal.user_terms import term_rows
from coldrec_spark.model.rules import newness
from coldrec_spark.model.rules.availability import TITLE_LENGTH, plain_facts
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.model.rules.products import Products
from coldrec_spark.scorer.conditions import Judge, stored_conditions
from coldrec_spark.scorer.query_row import query_row
from coldrec_spark.scorer.rows import Cells, InputLayout, as_id, events_of, field_cells, rule_cells
from coldrec_spark.settings.jobs import ContentSettings
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.rules import Columns, names_in
from coldrec_spark.stored import parts
from coldrec_spark.stored.live_run import LiveRun

_NO_FIELDS = Vocabulary([], 0, [])


class Visitor(NamedTuple):
    """What a caller says of a user, but their history."""

    fields: Cells = Cells({})
    user_id: str = ""
    excluded: Sequence[str] = ()
    """The products that the rules keep from them."""


@dataclass(frozen=True, eq=False)
class Batches:
    run: LiveRun

    @cached_property
    def of_items(self) -> Vocabulary:
        content = getattr(self.run.snapshot.model, "content", None)
        return content.vocabulary if content else _NO_FIELDS

    @property
    def of_users(self) -> Vocabulary:
        return getattr(self.run.snapshot.model, "of_users", _NO_FIELDS)

    def columns(self, table: str) -> list[str]:
        """The columns of `catalog` or `users` that say something."""
        settings = self.run.snapshot.model.settings
        fields = settings.item_fields if table == "catalog" else settings.person_fields
        names = [*(field.column or name for name, field in fields.items()), settings.rules.same]
        names += shapes.place_columns(settings)
        if table == "catalog":
            names += [
                "item_id",
                "title",
                "published",
                "expires",
                *names_in(settings.rules.group),
                *names_in(settings.variants),
            ]
            names += settings.listed_columns
        return list(dict.fromkeys(map(column_name, filter(None, names))))

    def layout(self, table: str) -> InputLayout:
        """A field's side table says how that field's column is read."""
        if table not in self._layouts:
            self._layouts[table] = self._layout(table)
        return self._layouts[table]

    @cached_property
    def _layouts(self) -> dict[str, InputLayout]:
        return {}

    def _layout(self, table: str) -> InputLayout:
        snapshot = self.run.snapshot
        section = {"catalog": "fields.", "users": "user_fields."}.get(table)
        sides = [
            own for name, own in snapshot.types.items() if section and name.startswith(section)
        ]
        types = dict(ChainMap(dict(snapshot.types.get(table, {})), *map(dict, sides)))
        return InputLayout(snapshot.columns.get(table, {}), types, snapshot.model.settings.timezone)

    def cells(self, row: object, what: str, table: str) -> Cells:
        wanted = self.columns(table)
        cells = Cells.of(row, what, wanted, self.layout(table))
        given = (name for name in (*wanted, "user_id") if name not in cells.layout.switched_off)
        if row and wanted and not any(name in cells for name in given):
            raise InputError(f"{what} has none of the keys {', '.join(wanted)}.")
        return cells

    def user(
        self, model: Model, products: Products, history: object, visitor: Visitor, as_of: int | None
    ) -> tuple[pa.Table, list[str]]:
        """The query's row, and the history's ids that say nothing."""
        settings, logs, fields = model.settings, {"events": history}, visitor.fields
        if isinstance(model, CrossDomainModel):
            domains, history = model.items.domains, history or {}
            if not isinstance(history, Mapping) or not {*history} <= {*domains}:
                raise InputError(f"A history must map some of the domains {domains} to lists.")
            logs = {
                f"domains.{name}": history.get(name, ()) for name in (domains[-1], *domains[:-1])
            }
        rows: list[dict[str, Any]] = [{"item_id": self._match(fields) or APART, "role": LISTED}]
        rows += [{"item_id": item, "role": EXCLUDED} for item in visitor.excluded]
        unknown, latest, learned = [], self.run.stamp.moment, self.run.earlier_products or products
        for domain, (name, given) in enumerate(logs.items()):
            end = math.inf if as_of is None else as_of
            if events := events_of(given, self.layout(name), settings.event_types, end):
                ids = pa.array([event["item_id"] for event in events], pa.string())
                is_known = model.knows(qualified(domain, ids) if domain else learned.of_all(ids))
                unknown += [events[at]["item_id"] for at in (~is_known).nonzero()[0]]
                latest = max([latest, *(event["time"] for event in events if "time" in event)])
                rows += [{**event, "domain": domain} for event in events] if domain else events
        if any(fields.get(field.source) is not None for field in self.of_users.fields):
            cells = self.of_users.embedded(field_cells([fields], self.of_users))
            rows += term_rows(self.of_users, pa.array([""]), cells).to_pylist()
        scales = {at: model.scales[name] for at, name in enumerate(logs) if name in model.scales}
        start = None
        if settings.lookback_days:
            start = (as_of or settings.moment) + 1 - round(settings.lookback_days * DAY)

        def folded(own: Products) -> dict[str, pa.Array]:
            log = _of_products(rows, own) if settings.variants or own is not products else rows
            meaning = Meaning(settings, scales, start)
            return query_row(log, visitor.user_id, meaning, as_of or latest, model.clock.horizon)

        query = folded(learned)
        if learned is not products:  # what a user has had goes by today's products
            query |= {
                name: own for name, own in folded(products).items() if name in ("exclude", "losses")
            }
        return pa.table(query | self._places([fields])), list(dict.fromkeys(unknown))

    def item(self, row: Cells, products: Products) -> pa.Table:
        """The query's row, with what the item's neighbours lent it in the run."""
        settings = self.run.snapshot.model.settings
        own = "" if row.get("item_id") is None else as_id(row.get("item_id"), "item_id")
        ids = pa.array([own], pa.string())
        known = self._remembered(ids)
        terms, others = self._terms([row], known), known.pop("excluded", [None])[0]
        for field in self.of_items.fields if settings.expansion.mode == "fill" else ():  # type: ignore[attr-defined]
            if (
                row.get(field.source) is not None
                and LOAN + field.column in known
                and known[LOAN + field.column][0].is_valid
            ):
                known = {
                    name: cells
                    for name, cells in known.items()
                    if name not in (LOAN + field.column, "lent")
                }
        product = products.of(own, self._joint_value(row, settings.variants))
        learned = self.run.earlier_products.of(own) if self.run.earlier_products else product
        excluded = others.as_py() or () if others is not None else ()
        made = {
            "published": pa.array([row.seconds("published")], pa.int64()),
            "match": pa.array([self._match(row)], pa.string()),
            "variant_of": pa.array([None if learned == own else learned], pa.string()),
            "exclude": pa.array([[product, *excluded]], pa.list_(pa.string())),
        }
        return pa.table({"id": ids, **known, **terms, **made, **self._places([row], ids)})

    def product_keys(self, rows: Mapping[str, Cells]) -> dict[str, str | None]:
        variants = self.run.snapshot.model.settings.variants
        return {item: self._joint_value(row, variants) for item, row in rows.items()}

    def candidates(self, rows: Mapping[str, Cells], products: Products) -> pa.Table:
        """Facts and terms. An item that the run knows keeps the dates that its row lacks."""
        listed, rules = self.run.listed, self.run.snapshot.model.settings.rules
        ids, cells = pa.array(list(rows), pa.string()), list(rows.values())
        before = taken(self.run.facts, lookup(ids, single(self.run.facts["item_id"])))
        allowed, boosts = self._verdicts(cells)
        ends = zip(cells, before["expires"].to_pylist(), strict=True)
        expires = [row.seconds("expires") if "expires" in row else then for row, then in ends]
        firsts = products.of_all(ids)
        facts = plain_facts(
            ids,
            title=pa.array(map(self._title, cells), pa.string()),
            **self._age(cells, before),
            expires=pa.array(expires, pa.int64()),
            allowed=allowed.fill_null(False),
            barred=[
                item in listed.get(parts.BLOCKED, ())
                or item not in listed.get(parts.ELIGIBLE, (item,))
                for item in rows
            ],
            match=pa.array(map(self._match, cells), pa.string()),
            group=pa.array([self._joint_value(row, rules.group) for row in cells], pa.string()),
            variant_of=pc.if_else(pc.equal(firsts, ids), None, firsts),
            **self._places(cells, ids),
            boosts=boosts,
            listed=pa.array(map(self._listed, cells), pa.list_(pa.list_(pa.string()))),
        )
        terms = self._terms(cells, self._remembered(ids))
        return pa.table([*facts.columns, *terms.values()], [*facts.column_names, *terms])

    def _age(self, rows: Sequence[Cells], before: pa.Table) -> dict[str, pa.Array]:
        """`published`, `is_new` and `in_scope`. An unknown item without a date is out today."""
        settings = self.run.snapshot.model.settings
        given = [row.moment("published") or (np.nan, False) for row in rows]
        seconds, is_date = np.array(given, float).T
        today = min(self.run.stamp.moment, int(time.time()))
        then = np.where(
            np.asarray(before["item_id"].is_valid()), numbers(before["published"]), today
        )
        published = pa.array(np.where(np.isnan(seconds), then, seconds), from_pandas=True)
        is_new, in_scope = (np.asarray(before[n].fill_null(True)) for n in ("is_new", "in_scope"))
        is_dated = self.run.facts["published"].null_count < self.run.facts.num_rows
        if isinstance(settings, ContentSettings) and is_dated:
            by_date = newness.is_new(settings, seconds, is_date > 0)
            is_new = np.where(np.isnan(seconds), is_new, by_date)
            in_scope = np.where(np.isnan(seconds), in_scope, by_date | (settings.scope == "all"))
        return {"published": published, "is_new": pa.array(is_new), "in_scope": pa.array(in_scope)}

    def _verdicts(self, rows: Sequence[Cells]) -> tuple[pa.Array, Array]:
        """A row must have each column that `rules.eligible` names. A boost's may be absent."""
        if keys := self.run.snapshot.spark_only:
            raise InputError(
                f"{keys[0]} gives other results without Spark, so no item can be added. Put what "
                "it works out into a column of the catalog."
            )
        keyed, layout = (
            stored_conditions(self.run.snapshot.model.settings.rules),
            self.layout("catalog"),
        )
        for path in conditions.columns_in(keyed.get("rules.eligible", "")):
            if not all(path.partition(".")[0] in row or path in row for row in rows):
                raise InputError(f"An item has no '{path}', which rules.eligible needs.")
        paths = {path for condition in keyed.values() for path in conditions.columns_in(condition)}
        columns = {path: rule_cells(rows, path, layout.types.get(path)) for path in paths}
        judge = Judge(columns, len(rows), layout.types, layout.zone)
        return (judge if paths <= layout.types.keys() else judge.with_own_types(keyed)).facts(keyed)

    def _title(self, row: Cells) -> str | None:
        names = shapes.title_columns(self.run.snapshot.model.settings)
        title = next((row.text(name) for name in names if name in row), None) or ""
        return " ".join(title[:TITLE_LENGTH].split()) or None

    def _match(self, row: Cells) -> str | None:
        same = self.run.snapshot.model.settings.rules.same
        return self._rule_value(row.as_written(same)) if same else None

    def _joint_value(self, row: Cells, columns: Columns | None) -> str | None:
        return texts.joint_value(
            self._rule_value(" ".join(row.values(name))) for name in names_in(columns)
        )

    def _places(self, rows: Sequence[Cells], ids: pa.Array | None = None) -> dict[str, pa.Array]:
        """The columns PLACE, under `rules.near`. A known item keeps a place that its row lacks."""
        found, limits = {}, shapes.place_columns(self.run.snapshot.model.settings)
        for row in rows if limits else ():
            absent = [name for name in limits if name not in row]
            if len(absent) == 1:
                raise InputError(
                    f"A place needs both {' and '.join(limits)}: '{absent[0]}' is missing."
                )
        for ours, (name, limit) in zip(PLACE, limits.items(), strict=False):
            degrees = [row.number(name) for row in rows]
            if any(abs(value or 0) > limit for value in degrees):
                raise InputError(f"'{name}' {faults.BEYOND.format(limit)}.")
            found[ours] = pa.array(degrees, pa.float64())
            if ids is not None:
                before = single(taken(self.run.facts[ours], self.run.index.find(ids)))
                found[ours] = pc.if_else([name in row for row in rows], found[ours], before)
        return found

    def _rule_value(self, text: str | None) -> str | None:
        if self.run.snapshot.is_caseless:
            return texts.rule_value(text)
        return re.sub(texts.WHOLE, r"\1", text) if text else None

    def _listed(self, row: Cells) -> list[list[str | None]]:
        settings, types = self.run.snapshot.model.settings, row.layout.types
        return [
            [texts.with_point(row.as_written(name))]
            if shapes.has_decimal_commas(settings, name, types)
            else [*row.values(name)]
            for name in map(column_name, settings.listed_columns)
        ]

    def _terms(self, rows: Sequence[Cells], known: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """A field that the row lacks comes from the run's side table."""
        terms = self.of_items.count(field_cells(rows, self.of_items))
        for field in self.of_items.fields:
            if (side := known.pop(f"side_{field.column}", None)) is not None:
                own = [
                    side[at].as_py() if field.source not in row else None
                    for at, row in enumerate(rows)
                ]
                terms[field.column] = pa.array(
                    [a or b for a, b in zip(own, terms[field.column].to_pylist(), strict=True)],
                    terms[field.column].type,
                )
        return terms

    def _remembered(self, ids: pa.Array) -> dict[str, pa.Array]:
        found = [taken(rows, index.find(ids)) for index, rows in self._tables]
        return {name: single(rows[name]) for rows in found for name in rows.column_names}

    @cached_property
    def _tables(self) -> list[tuple[Index, pa.Table]]:
        return [
            (Index(single(rows["item_id"])), rows.drop_columns("item_id"))
            for rows in self.run.remembered()
        ]


def _of_products(rows: list[dict[str, Any]], products: Products) -> list[dict[str, Any]]:
    return [
        row
        if row.get("domain") or row.get("role")
        else {**row, "item_id": products.of(row["item_id"])}
        for row in rows
    ]


def with_what_is_had(page: pa.Table, visitor: pa.Table) -> pa.Table:
    """A page's query, which also leaves out or lowers what a visitor's own list would."""
    own, theirs = (flatten(rows["exclude"])[1] for rows in (page, visitor))
    losses = np.append(np.ones(len(own), "f4"), np.asarray(flatten(visitor["losses"])[1]))
    is_kept = np.append(np.ones(len(own), bool), lookup(theirs, own) < 0)
    offsets = np.array([0, is_kept.sum()])
    excluded = lists(offsets, pa.concat_arrays([own, theirs]).filter(is_kept))
    page = page.drop_columns("exclude").append_column("exclude", excluded)
    return page.append_column("losses", lists(offsets, losses[is_kept]))
