"""The public Scorer: a run's lists for a history or a row that no run has seen."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from numbers import Integral

import pyarrow as pa

from coldrec_spark.core import snapshot
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.operands import Kernel
from coldrec_spark.core.settings import DAY, MAX_LIST_LENGTH, day_number, epoch
from coldrec_spark.scorer.cross_domain import CrossDomain
from coldrec_spark.scorer.items import Items
from coldrec_spark.scorer.job import Job, Query
from coldrec_spark.scorer.personal import Personal
from coldrec_spark.scorer.rows import (
    Cells,
    History,
    Id,
    Period,
    Row,
    as_id,
    as_ids,
    listed,
    seconds_of,
)
from coldrec_spark.scorer.run import Run
from coldrec_spark.scorer.shelf import Recommendation, Shelf, merged
from coldrec_spark.scorer.tables import Tables

_JOBS: dict[str, Callable[[Run], Job]] = {
    "items": Items,
    "cross_domain": CrossDomain,
    "personal": Personal,
}


class Recommendations(list[Recommendation]):
    """A list, best first."""

    run_id: str
    unknown_ids: list[str]
    """The history's ids of which the run knew nothing, and which were therefore ignored."""


@dataclass(frozen=True)
class _State:
    """All that a call reads. It is replaced whole, and never changed."""

    job: Job
    blocked: frozenset[str]
    added: Mapping[str, Cells] = field(default_factory=dict)
    added_rows: pa.Table | None = None
    added_shelf: Shelf | None = None


class Scorer:
    """Answers from the live run of any job, without Spark. Many threads may share one."""

    def __init__(self, tables: Tables, job: str | None, kernel: Kernel | None = None) -> None:
        """Use `Scorer.load`."""
        self._tables, self._kernel, self._changing = tables, kernel, threading.Lock()
        self._state = _loaded(Run.of(tables, *Run.live_stamp(tables, job), kernel))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        job: str | None = None,
        storage_options: Mapping[str, str] | None = None,
    ) -> Scorer:
        """`path` is a config's `output`. `storage_options` are delta-rs's, for an object store."""
        if job is not None and job not in _JOBS:
            raise InputError(f"job must be one of {list(_JOBS)}.")
        where = os.fspath(path)
        return cls(Tables(where if ":/" in where else os.path.abspath(where), storage_options), job)

    @property
    def run_id(self) -> str:
        return self._state.job.run.stamp.run_id

    def for_user(
        self,
        history: History | Mapping[str, History] = (),
        fields: Row | None = None,
        k: int | None = None,
        *,
        exclude: Iterable[Id] = (),
        only: Iterable[Id] | None = None,
        as_of: date | str | None = None,
    ) -> Recommendations:
        """A history holds ids, or mappings like an event's row; across domains, by domain."""
        state = self._state
        cells = Cells.of({} if fields is None else fields, "fields", state.job.names.get("users"))
        return _answer(
            state, state.job.for_user(history, cells, _period(state.job, as_of)), k, exclude, only
        )

    def for_item(
        self,
        row: Row,
        k: int | None = None,
        *,
        exclude: Iterable[Id] = (),
        only: Iterable[Id] | None = None,
        as_of: date | str | None = None,
    ) -> Recommendations:
        """`row` is a catalog's row, of an item that the run knew or not."""
        state = self._state
        cells = Cells.of(row, "An item", state.job.names.get("catalog"))
        return _answer(state, state.job.for_item(cells, _day(state.job, as_of)), k, exclude, only)

    def predict(
        self,
        history: Mapping[str, History],
        item_ids: Iterable[Id],
        *,
        as_of: date | str | None = None,
    ) -> dict[str, float]:
        """The rating that a user with this history would give each item of the target."""
        job, ids = self._state.job, as_ids(item_ids, "item_ids")
        return dict(zip(ids, job.predict(history, ids, _period(job, as_of)), strict=True))

    def add_items(self, rows: Iterable[Row]) -> None:
        """Make catalog rows candidates, until a run's catalog holds them. Blocked ones stay out."""
        with self._changing:
            cells = [
                Cells.of(row, "An item", self._state.job.names.get("catalog"))
                for row in listed(rows, "rows")
            ]
            self._state = _with_items(
                self._state, {as_id(one.get("item_id"), "item_id"): one for one in cells}
            )

    def refresh(self) -> bool:
        """Take up the live run if it is another, and say whether it was. Calls go on meanwhile."""
        with self._changing:
            before = self._state
            job, stamp = Run.live_stamp(self._tables, before.job.run.job)
            if stamp == before.job.run.stamp:
                return False
            run = Run.of(self._tables, job, stamp, self._kernel)
            known = set(run.ids(snapshot.TITLE)) if before.added else set()
            self._state = _with_items(
                _loaded(run), {k: v for k, v in before.added.items() if k not in known}
            )
            return True


def _loaded(run: Run) -> _State:
    state = _State(_JOBS[run.job](run), frozenset(run.ids(snapshot.BLOCKED)))
    _answer(state, state.job.trial(), 1, (), None)  # it builds the indexes, and loads the kernel
    return state


def _with_items(state: _State, rows: Mapping[str, Cells]) -> _State:
    job, today = state.job, day_number(state.job.settings.as_of)
    wanted = {
        item: row
        for item, row in rows.items()
        if item not in state.blocked and (row.day("expires") or math.inf) > today
    }
    tables = (
        []
        if state.added_rows is None
        else [
            state.added_rows.filter(
                pa.array(
                    [one not in rows for one in state.added_rows["id"].to_pylist()], pa.bool_()
                )
            )
        ]
    )
    if wanted:
        made, rules = job.candidates(list(wanted.values()), list(wanted)), job.settings.rules
        for name, column in (("match", rules.same), ("group", rules.group)):
            made |= (
                {name: pa.array([row.text(column) for row in wanted.values()], pa.string())}
                if column
                else {}
            )
        tables.append(pa.table({"id": list(wanted), **made}))
    if not tables:
        return replace(state, added={**state.added, **rows})
    joined = pa.concat_tables(tables, promote_options="permissive")
    return replace(
        state, added={**state.added, **rows}, added_rows=joined, added_shelf=Shelf(joined)
    )


def _answer(
    state: _State, query: Query, k: object, exclude: object, only: object
) -> Recommendations:
    job, settings = state.job, state.job.settings
    k = settings.k if k is None else k
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= int(k) <= MAX_LIST_LENGTH:
        raise InputError(f"k must be a whole number from 1 to {MAX_LIST_LENGTH:,}.")
    ids, depth = pa.list_(pa.string()), job.depth(int(k))
    columns = {**query.vector, "id": pa.array([""])}
    columns |= {} if only is None else {"only": pa.array([as_ids(only, "only")], ids)}
    columns |= {"match": pa.array([query.match], pa.string())} if settings.rules.same else {}
    excluded, found = [*query.exclude, *as_ids(exclude, "exclude")], []
    for shelf, replaced in ((job.shelf, state.added), (state.added_shelf, ())):
        if shelf is not None:
            batch = pa.table({**columns, "exclude": pa.array([[*excluded, *replaced]], ids)})
            found.append(shelf.hits(batch, depth, settings.rules.cap, job.run.kernel, job.explain))
    answer = Recommendations(job.finished(merged(found, depth, settings.rules.cap), query, int(k)))
    answer.run_id, answer.unknown_ids = job.run.stamp.run_id, list(dict.fromkeys(query.unknown))
    return answer


def _day(job: Job, as_of: object) -> date:
    if as_of is None:
        return job.settings.as_of
    return date(1970, 1, 1) + timedelta(seconds_of(as_of, "as_of") // DAY)


def _period(job: Job, as_of: object) -> Period:
    end, lookback = epoch(_day(job, as_of)) + DAY, job.run.facts.header["lookback_days"]
    return Period(
        end - lookback * DAY if lookback else -math.inf, math.inf if as_of is None else end
    )
