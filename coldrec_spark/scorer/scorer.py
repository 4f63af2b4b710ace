"""The public Scorer: a run's lists for a history or a row that no run has seen."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import wraps
from numbers import Integral
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa

from coldrec_spark import columns
from coldrec_spark.errors import InputError
from coldrec_spark.kernels import switch
from coldrec_spark.kernels.vectors import lookup, single
from coldrec_spark.log import log
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.lists import recommend
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import Request
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.model.rules.filters import unknown_values
from coldrec_spark.scorer.batches import Batches
from coldrec_spark.scorer.rows import Cells, History, Id, Row, as_id, as_ids, as_of_seconds, listed
from coldrec_spark.settings.arguments import TABLE_ARGUMENTS
from coldrec_spark.settings.base import MAX_LIST_LENGTH
from coldrec_spark.stored.after_fork import read_live_anywhere
from coldrec_spark.stored.live_run import LiveRun
from coldrec_spark.stored.plain_tables import PlainTables
from coldrec_spark.stored.tables import Table, Tables

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Recommendation:
    item_id: str
    score: float
    origin: str
    reasons: list[str] | None


class Recommendations(list[Recommendation]):
    """A list, best first."""

    run_id: str
    unknown_ids: list[str]
    """The history's ids of which the run knew nothing, and which were therefore ignored."""
    unknown_values: dict[str, list[object]]
    """By attribute, the values in `where` that no candidate has."""


@dataclass(frozen=True)
class _State:
    """All that a call reads. It is replaced whole, and never changed."""

    batches: Batches
    model: Model
    blocks: list[CandidateBlock]
    added: Mapping[str, Cells] = field(default_factory=dict)
    added_rows: pa.Table | None = None
    added_block: CandidateBlock | None = None

    @property
    def run(self) -> LiveRun:
        return self.batches.run


class _Limits(NamedTuple):
    """What a caller asks of a list, as they gave it."""

    k: object = None
    only: object = None
    where: object = None


def _refusing_broken_text(method: Callable[P, T]) -> Callable[P, T]:
    @wraps(method)
    def call(*arguments: P.args, **named: P.kwargs) -> T:
        try:
            return method(*arguments, **named)
        except UnicodeEncodeError:
            raise InputError("A text is not valid Unicode.") from None

    return call


class Scorer:
    """Answers from the live run of any job, without Spark. Many threads may share one."""

    def __init__(
        self, run: LiveRun, tables: Tables[Table] | None = None, kernel: str | None = None
    ) -> None:
        """Use `Scorer.load` or `Scorer.fit`. `tables` are where `refresh` looks for a later run."""
        self._tables, self._kernel, self._changing = tables, kernel, threading.Lock()
        self._state = self._warmed_up(run)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        job: str | None = None,
        storage_options: Mapping[str, str] | None = None,
    ) -> Scorer:
        """`path` is a config's `output`. `storage_options` are delta-rs's, for an object store."""
        if job is not None and job not in columns.LISTS:
            raise InputError(f"job must be one of {list(columns.LISTS)}.")
        where = os.fspath(path)
        tables = PlainTables(where if ":/" in where else os.path.abspath(where), storage_options)
        run = read_live_anywhere(tables, job)
        assert run
        return cls(run, tables)

    @classmethod
    def fit(
        cls,
        job: str = "personal",
        *,
        events: Any = None,
        catalog: Any = None,
        users: Any = None,
        **settings: Any,
    ) -> Scorer:
        """Fit in this process from pandas or Arrow tables, without Spark. Nothing is published.

        `settings` are a config's keys. Further tables go by the names that the Recommenders give
        them: `coviews`, `domains`, `sides`, `user_sides`, `blocked`, `pins` and so on.
        """
        from coldrec_spark.scorer.fitting import fitted_run

        more = {name: settings.pop(name) for name in TABLE_ARGUMENTS if name in settings}
        return cls(
            fitted_run(
                job, {"events": events, "catalog": catalog, "users": users, **more}, settings
            )
        )

    @property
    def summary(self) -> dict[str, Any]:
        """What the model has learned, as a run's row in `runs` shows it."""
        return self._state.model.summary

    @property
    def run_id(self) -> str:
        return self._state.run.stamp.run_id

    @property
    def field_names(self) -> list[str]:
        """The keys that count in the row of `for_item`, or in the `fields` of `for_user`."""
        state = self._state
        return state.batches.columns("catalog" if state.run.job == "items" else "users")

    @_refusing_broken_text
    def for_user(
        self,
        history: History | Mapping[str, History] = (),
        fields: Row | None = None,
        k: int | None = None,
        *,
        exclude: Iterable[Id] = (),
        only: Iterable[Id] | None = None,
        where: Row | None = None,
        as_of: date | str | None = None,
    ) -> Recommendations:
        """A history holds ids, or mappings like an event's row; across domains, by domain."""
        state = self._state
        moment = _moment(state, as_of)
        if state.run.job == "items":
            raise InputError("The job 'items' has lists for items: call for_item.")
        cells = state.batches.cells({} if fields is None else fields, "fields", "users")
        rows, unknown = state.batches.user(
            state.model, history, cells, as_ids(exclude, "exclude"), moment
        )
        return _answer(state, rows, _Limits(k, only, where), moment, unknown)

    @_refusing_broken_text
    def for_item(
        self,
        row: Row,
        k: int | None = None,
        *,
        exclude: Iterable[Id] = (),
        only: Iterable[Id] | None = None,
        where: Row | None = None,
        as_of: date | str | None = None,
    ) -> Recommendations:
        """`row` is a catalog's row, of an item that the run knew or not."""
        state = self._state
        if (job := state.run.job) != "items":
            raise InputError(f"The job '{job}' has lists for users: call for_user.")
        rows = state.batches.item(
            state.batches.cells(row, "An item", "catalog"), as_ids(exclude, "exclude")
        )
        return _answer(state, rows, _Limits(k, only, where), _moment(state, as_of))

    @_refusing_broken_text
    def predict(
        self,
        history: Mapping[str, History],
        item_ids: Iterable[Id],
        *,
        as_of: date | str | None = None,
    ) -> dict[str, float]:
        """The rating that a user with this history would give each item of the target."""
        state, ids = self._state, as_ids(item_ids, "item_ids")
        if not isinstance(model := state.model, CrossDomainModel):
            raise InputError(f"The job '{state.run.job}' predicts no ratings.")
        rows = state.batches.user(model, history, Cells({}), [], _moment(state, as_of))[0]
        ratings = model.predict(rows, np.zeros(len(ids), int), pa.array(ids, pa.string()))
        return dict(zip(ids, ratings.tolist(), strict=True))

    @_refusing_broken_text
    def add_items(self, rows: Iterable[Row]) -> None:
        """Make catalog rows candidates, under the run's rules, until a run's catalog holds them."""
        with self._changing:
            cells = [
                self._state.batches.cells(row, "An item", "catalog") for row in listed(rows, "rows")
            ]
            self._state = _with_items(
                self._state, {as_id(row.get("item_id"), "item_id"): row for row in cells}
            )

    def refresh(self) -> bool:
        """Take up the live run if it is another, and say whether it was. Calls go on meanwhile."""
        if self._tables is None:
            return False
        with self._changing:
            before = self._state
            if (run := read_live_anywhere(self._tables, before.run.job, before.run.stamp)) is None:
                return False
            state = self._warmed_up(run)
            known = set(run.facts["item_id"].to_pylist()) if before.added else set()
            try:
                state = _with_items(
                    state, {item: row for item, row in before.added.items() if item not in known}
                )
            except InputError as error:
                log.warning(
                    "The added items are dropped, since they do not fit the new run: %s", error
                )
            self._state = state
            return True

    def _warmed_up(self, run: LiveRun) -> _State:
        """One answer builds the indexes and loads the kernel, so that no caller waits for that."""
        state = _State(Batches(run), run.snapshot.model, run.blocks)
        switch.use(self._kernel or state.model.settings.engine.kernel)
        some = [item for block in run.blocks for item in block.index.ids[:1].to_pylist()]
        if run.job == "items":
            rows = state.batches.item(Cells({"itemid": "".join(some)}), [])
        else:
            rows = state.batches.user(
                state.model, some if run.job == "personal" else {}, Cells({}), [], None
            )[0]
        _answer(state, rows, _Limits(k=1), None)
        pa.default_memory_pool().release_unused()
        return state


def _with_items(state: _State, rows: Mapping[str, Cells]) -> _State:
    """The state with these rows as candidates, in the place of any that have their ids."""
    if not rows:
        return state
    run, items = state.run, state.batches.candidates(rows)
    ids, block = single(items["item_id"]), run.snapshot.model.candidates(items)
    if state.added_rows is not None and state.added_block is not None:
        earlier_rows = state.added_rows.filter(lookup(state.added_rows["item_id"], ids) < 0)
        stays = np.flatnonzero(lookup(state.added_block.index.ids, ids) < 0)
        items = pa.concat_tables([earlier_rows, items])
        block = CandidateBlock.merged([state.added_block.take(stays), block])

    def without_them(own: CandidateBlock) -> CandidateBlock:
        allowed = flags(own.facts["allowed"]) & (lookup(own.index.ids, block.index.ids) < 0)
        return own.with_facts(
            own.facts.set_column(own.facts.column_names.index("allowed"), "allowed", [allowed])
        )

    model, blocks = run.snapshot.model.with_added(items), [*map(without_them, run.blocks), block]
    return replace(
        state,
        model=model,
        blocks=blocks,
        added={**state.added, **rows},
        added_rows=items,
        added_block=block,
    )


def _answer(
    state: _State, rows: pa.Table, limits: _Limits, moment: int | None, unknown: Iterable[str] = ()
) -> Recommendations:
    """The list of the one query in `rows`. Without a moment, it is that of the present."""
    k, where = state.model.settings.k if limits.k is None else limits.k, limits.where or {}
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= int(k) <= MAX_LIST_LENGTH:
        raise InputError(f"k must be a whole number from 1 to {MAX_LIST_LENGTH:,}.")
    if not isinstance(where, Mapping):
        raise InputError("where must be a mapping of attributes to values.")
    request = Request(
        k=int(k),
        moment=time.time() if moment is None else moment,
        pins=state.run.snapshot.pins,
        where=where,
        only=None if limits.only is None else pa.array(as_ids(limits.only, "only"), pa.string()),
    )
    answer = Recommendations()
    if state.blocks:
        found = recommend(state.model, rows, state.blocks, request)
        cells = (found[name].to_pylist() for name in ("item_id", "score", "origin", "reasons"))
        answer += map(Recommendation, *cells)
    answer.run_id, answer.unknown_ids = state.run.stamp.run_id, list(unknown)
    answer.unknown_values = unknown_values(
        where,
        state.model.settings,
        lambda column: [block.values(state.model.settings, column) for block in state.blocks],
    )
    return answer


def _moment(state: _State, as_of: object) -> int | None:
    return as_of_seconds(as_of, state.model.settings.timezone)
