"""The public Scorer: a run's lists for a history or a row that no run has seen."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import date
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pyarrow as pa

from coldrec_spark import columns
from coldrec_spark.errors import InputError
from coldrec_spark.kernels import switch
from coldrec_spark.log import log
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.tilting import towards
from coldrec_spark.scorer import answers
from coldrec_spark.scorer.answers import Query, Recommendations, Shelf, Wishes
from coldrec_spark.scorer.batches import Visitor, with_what_is_had
from coldrec_spark.scorer.frames import columns_of
from coldrec_spark.scorer.observations import Observations
from coldrec_spark.scorer.ranking import ranked
from coldrec_spark.scorer.rows import Cells, History, Id, Row, as_id, as_ids, as_of_seconds, listed
from coldrec_spark.scorer.state import State
from coldrec_spark.settings.arguments import TABLE_ARGUMENTS
from coldrec_spark.settings.base import MAX_LIST_LENGTH
from coldrec_spark.stored.after_fork import read_live_anywhere
from coldrec_spark.stored.live_run import LiveRun
from coldrec_spark.stored.plain_tables import PlainTables
from coldrec_spark.stored.tables import Table, Tables

P = ParamSpec("P")
T = TypeVar("T")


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
        self._observations = Observations()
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
    def job(self) -> str:
        return self._state.run.job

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
        offset: int = 0,
        user_id: Id | None = None,
        exclude: Iterable[Id] = (),
        only: Iterable[Id] | None = None,
        where: Row | None = None,
        as_of: date | str | None = None,
    ) -> Recommendations:
        """A history holds ids, or mappings like an event's row; across domains, by domain.

        With `user_id`, that user's pins and exclusions hold, and so does the control group.
        """
        state = self._state
        query, wishes = (
            _user_query(state, history, fields, user_id, as_of),
            Wishes(k, offset, exclude, only, where),
        )
        request = answers.request_of(state, query, wishes, state.model.settings.k)
        return answers.list_of(state, query, request, offset)

    @_refusing_broken_text
    def for_item(
        self,
        row: Row,
        k: int | None = None,
        *,
        offset: int = 0,
        history: History | None = None,
        exclude: Iterable[Id] = (),
        only: Iterable[Id] | None = None,
        where: Row | None = None,
        as_of: date | str | None = None,
    ) -> Recommendations:
        """`row` is a catalog's row, of an item that the run knew or not.

        With a visitor's `history`, the list leans to their likes and lacks what they have had.
        """
        state = self._state
        if (job := state.run.job) != "items":
            raise InputError(f"The job '{job}' has lists for users: call for_user.")
        model, moment, lean = state.model, _moment(state, as_of), None
        rows = state.batches.item(state.batches.cells(row, "An item", "catalog"), state.products)
        unknown: list[str] = []
        if history is not None:
            visitor, unknown = state.batches.user(model, state.products, history, Visitor(), moment)
            rows = with_what_is_had(rows, visitor)
            lean = towards(model, visitor) if isinstance(model, Hybrid) else None
        query, wishes = (
            Query(rows, moment, state.run.snapshot.pins, unknown),
            Wishes(k, offset, exclude, only, where),
        )
        request = answers.request_of(state, query, wishes, model.settings.k)
        return answers.list_of(state, query, replace(request, lean=lean), offset)

    @_refusing_broken_text
    def shelves(
        self,
        history: History = (),
        fields: Row | None = None,
        k: int | None = None,
        *,
        user_id: Id | None = None,
        exclude: Iterable[Id] = (),
        only: Iterable[Id] | None = None,
        where: Row | None = None,
        as_of: date | str | None = None,
    ) -> list[Shelf]:
        """A user's page: the config's `shelves`, each with its `name` and up to k `items`."""
        state = self._state
        if (job := state.run.job) != "personal":
            raise InputError(f"The job '{job}' has no shelves: only 'personal' has.")
        query = _user_query(state, history, fields, user_id, as_of)
        return answers.page_of(state, query, Wishes(k, 0, exclude, only, where))

    @_refusing_broken_text
    def rank(
        self,
        history: History | Mapping[str, History],
        item_ids: Iterable[Id],
        fields: Row | None = None,
        *,
        user_id: Id | None = None,
        as_of: date | str | None = None,
    ) -> Recommendations:
        """These items, new or old, in this user's order, without those that the rules forbid.

        Those that the model cannot score keep their order at the end, with the origin `unranked`.
        """
        state, given = self._state, listed(item_ids, "item_ids", MAX_LIST_LENGTH)
        ids = pa.array(list(dict.fromkeys(as_ids(given, "item_ids"))), pa.string())
        query = _user_query(state, history, fields, user_id, as_of)
        request = answers.request_of(state, query, Wishes(), 1)
        rules, user = state.run.user_rules, query.rows["id"][0].as_py()
        rows = ranked(
            state, query.rows, ids, rules.of(user, None)[1] if rules else [], request.moment
        )
        return answers.as_answer(state, query, request, answers.entries_of(rows))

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
        rows = _user_query(state, history, None, None, as_of).rows
        products = (state.run.earlier_products or state.products).of_all(pa.array(ids, pa.string()))
        ratings = model.predict(rows, np.zeros(len(ids), int), products)
        return dict(zip(ids, ratings.tolist(), strict=True))

    @_refusing_broken_text
    def titles(self, item_ids: Iterable[Id]) -> list[str | None]:
        """The title of each of these items, or None."""
        return self._state.titles(pa.array(as_ids(item_ids, "item_ids"), pa.string()))

    @_refusing_broken_text
    def observe(self, events: Any) -> None:
        """Move the items' paces by these rows of a log, until a run has counted them.

        They are mappings, or a pandas or an Arrow table. If one is bad, none of them counts.
        """
        state = self._state
        likes = state.reader.likes(events)
        if state.model.settings.variants:
            likes = [(user, state.products.of(item), time) for user, item, time in likes]
        self._observations.add(likes)

    @_refusing_broken_text
    def add_items(self, rows: Iterable[Row]) -> None:
        """Make catalog rows candidates, under the run's rules, until a run's catalog holds them.

        They are mappings, or a pandas or an Arrow table.
        """
        if hasattr(rows, "columns"):
            rows = pa.table(dict(columns_of(rows, "rows"))).to_pylist()
        with self._changing:
            state = self._state
            cells = [state.batches.cells(row, "An item", "catalog") for row in listed(rows, "rows")]
            self._state = state.with_items(
                {as_id(row.get("item_id"), "item_id"): row for row in cells}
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
                state = state.with_items(
                    {item: row for item, row in before.added.items() if item not in known}
                )
            except InputError as error:
                log.warning(
                    "The added items are dropped, since they do not fit the new run: %s", error
                )
            self._state = state
            return True

    def _warmed_up(self, run: LiveRun) -> State:
        """One answer builds the indexes and loads the kernel, so that no caller waits for that."""
        state = State.of(run, self._observations)
        switch.use(self._kernel or state.model.settings.engine.kernel)
        some = [item for block in run.blocks for item in block.index.ids[:1].to_pylist()]
        if run.job == "items":
            rows = state.batches.item(Cells({"itemid": "".join(some)}), state.products)
            query = Query(rows, None, run.snapshot.pins)
        else:
            query = _user_query(state, some if run.job == "personal" else {}, None, None, None)
        answers.list_of(state, query, answers.request_of(state, query, Wishes(), 1))
        pa.default_memory_pool().release_unused()
        return state


def _user_query(
    state: State, history: object, fields: Row | None, user_id: object, as_of: object
) -> Query:
    moment, run = _moment(state, as_of), state.run
    if run.job == "items":
        raise InputError("The job 'items' has lists for items: call for_item.")
    visitor = Visitor(state.batches.cells({} if fields is None else fields, "fields", "users"))
    pins = run.snapshot.pins
    if user_id is not None:
        user = as_id(user_id, "user_id")
        pins, excluded = run.user_rules.of(user, pins) if run.user_rules else (pins, [])
        visitor = Visitor(visitor.fields, user, excluded)
    rows, unknown = state.batches.user(state.model, state.products, history, visitor, moment)
    return Query(rows, moment, pins, unknown)


def _moment(state: State, as_of: object) -> int | None:
    return as_of_seconds(as_of, state.model.settings.timezone)
