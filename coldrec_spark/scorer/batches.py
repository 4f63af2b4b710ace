"""A caller's rows as the batches that a run gives its model."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from coldrec_spark.columns import column_name
from coldrec_spark.errors import InputError
from coldrec_spark.kernels.vectors import Index, lookup, single, taken
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import LOAN
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.model.events.histories import APART, EXCLUDED, LISTED, qualified
from coldrec_spark.model.lists import Model
from coldrec_spark.model.personal.hybrid import term_rows
from coldrec_spark.model.rules.availability import TITLE_LENGTH, plain_facts
from coldrec_spark.scorer import conditions
from coldrec_spark.scorer.rows import Cells, as_id, events_of, field_cells
from coldrec_spark.settings.moments import DAY
from coldrec_spark.stored import parts
from coldrec_spark.stored.live_run import LiveRun

_NO_FIELDS = Vocabulary([], 0, [])
_TEXTS = ("user_id", "item_id", "type")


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
        """Those of `catalog` or `users` that say something."""
        settings = self.run.snapshot.model.settings
        fields = settings.item_fields if table == "catalog" else settings.person_fields
        own = (
            [
                "item_id",
                "title",
                "published",
                "expires",
                settings.rules.group,
                *settings.listed_columns,
            ]
            if table == "catalog"
            else []
        )
        names = [
            *(field.column or name for name, field in fields.items()),
            settings.rules.same,
            *own,
        ]
        return list(dict.fromkeys(map(column_name, filter(None, names))))

    def cells(self, row: object, what: str, table: str) -> Cells:
        wanted = self.columns(table)
        cells = Cells.of(row, what, wanted, self.run.snapshot.columns.get(table))
        if row and wanted and not any(name in cells for name in (*wanted, "user_id")):
            raise InputError(f"{what} has none of the keys {', '.join(wanted)}.")
        return cells

    def user(
        self, model: Model, history: object, fields: Cells, exclude: list[str], as_of: int | None
    ) -> tuple[pa.Table, list[str]]:
        """The query's row, and the history's ids that say nothing."""
        settings, logs = model.settings, {"events": history}
        if isinstance(model, CrossDomainModel):
            domains, history = model.items.domains, history or {}
            if not isinstance(history, Mapping) or not {*history} <= {*domains}:
                raise InputError(f"A history must map some of the domains {domains} to lists.")
            logs = {
                f"domains.{name}": history.get(name, ()) for name in (domains[-1], *domains[:-1])
            }
        rows: list[dict[str, object]] = [
            {"item_id": fields.text(settings.rules.same) or APART, "role": LISTED}
        ]
        rows += [{"item_id": one, "role": EXCLUDED} for one in exclude]
        unknown, latest = [], self.run.stamp.moment
        for domain, (name, given) in enumerate(logs.items()):
            if events := events_of(
                given, self.run.snapshot.columns.get(name), math.inf if as_of is None else as_of
            ):
                is_known = model.knows(
                    qualified(domain, pa.array([one["item_id"] for one in events], pa.string()))
                )
                unknown += [str(events[at]["item_id"]) for at in np.flatnonzero(~is_known)]
                latest = max([latest, *(one["time"] for one in events if "time" in one)])  # type: ignore[type-var,assignment]
                rows += [{**one, "domain": domain} for one in events] if domain else events
        if any(fields.get(one.source) is not None for one in self.of_users.fields):
            cells = self.of_users.embedded(field_cells([fields], self.of_users))
            rows += term_rows(self.of_users, pa.array([""]), cells).to_pylist()
        names = {name for row in rows for name in row} - (
            {"type"} if not settings.event_types else set()
        )
        log = {
            name: pa.array(
                [row.get(name) for row in rows], pa.string() if name in _TEXTS else pa.float64()
            )
            for name in names
        }
        log["user_id"] = pa.repeat("", len(rows))
        scales = {at: model.scales[name] for at, name in enumerate(logs) if name in model.scales}
        start = (
            (as_of or settings.moment) + 1 - round(settings.lookback_days * DAY)
            if settings.lookback_days
            else None
        )
        found = histories(log, Meaning(settings, scales, start))
        return pa.table(found.query_rows(as_of or latest, model.clock.horizon)), list(
            dict.fromkeys(unknown)
        )

    def item(self, row: Cells, exclude: list[str]) -> pa.Table:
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
                    name: one
                    for name, one in known.items()
                    if name not in (LOAN + field.column, "lent")
                }
        made = {
            "published": pa.array([row.seconds("published")], pa.int64()),
            "match": pa.array([row.text(settings.rules.same)], pa.string()),
            "exclude": pa.array(
                [[own, *exclude, *(others.as_py() or () if others is not None else ())]],
                pa.list_(pa.string()),
            ),
        }
        return pa.table({"id": ids, **known, **terms, **made})

    def candidates(self, rows: Mapping[str, Cells]) -> pa.Table:
        """Facts and terms. An item that the run knows keeps its date and its scope."""
        settings = self.run.snapshot.model.settings
        ids = pa.array(list(rows), pa.string())
        cells = list(rows.values())
        rules, lists = settings.rules, self.run.listed
        before = taken(self.run.facts, found := lookup(ids, single(self.run.facts["item_id"])))
        today = min(self.run.stamp.moment, int(time.time()))
        dates = zip(cells, before["published"].to_pylist(), found, strict=True)
        bits = [
            conditions.meeting(one.where, cells, f"rules.boosts.{at}", False) * (1 << at)
            for at, one in enumerate(rules.boosts)
        ]
        facts = plain_facts(
            ids,
            title=pa.array(
                [(row.text("title") or "")[:TITLE_LENGTH] or None for row in cells], pa.string()
            ),
            published=pa.array(
                [
                    row.seconds("published") or (then if at >= 0 else today)
                    for row, then, at in dates
                ],
                pa.int64(),
            ),
            expires=pa.array(
                [
                    row.seconds("expires") if "expires" in row else then
                    for row, then in zip(cells, before["expires"].to_pylist(), strict=True)
                ],
                pa.int64(),
            ),
            allowed=conditions.meeting(rules.eligible, cells, "rules.eligible", True)
            if rules.eligible
            else [True] * len(ids),
            barred=[
                one in lists.get(parts.BLOCKED, ()) or one not in lists.get(parts.ELIGIBLE, (one,))
                for one in rows
            ],
            **{name: before[name].fill_null(True) for name in ("is_new", "in_scope")},
            **{
                name: pa.array([row.text(column) for row in cells], pa.string())
                for name, column in (("match", rules.same), ("group", rules.group))
            },
            boosts=np.sum(bits or [np.zeros(len(ids), int)], axis=0),
            listed=pa.array(
                [[row.values(name) for name in settings.listed_columns] for row in cells],
                pa.list_(pa.list_(pa.string())),
            ),
        )
        terms = self._terms(cells, self._remembered(ids))
        return pa.table([*facts.columns, *terms.values()], [*facts.column_names, *terms])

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
