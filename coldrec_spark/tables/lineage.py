"""Which run is live, which runs came before it, and where their rows are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.stamps import Stamp
from coldrec_spark.engine.files import Files
from coldrec_spark.engine.frames import keep
from coldrec_spark.tables import runs
from coldrec_spark.tables.store import Commit, Store

_SAME_ROWS = ("SET TBLPROPERTIES", "VACUUM START", "VACUUM END", "OPTIMIZE")


class Generation(NamedTuple):
    """The versions of a table from one replacement of its rows to the next."""

    last_version: int
    stamp: Stamp | None
    """None where the log does not say: after a RESTORE, or once the commit is cleaned up."""


def live_run(store: Store, job: str) -> Stamp | None:
    """The stamp of the lists that a reader sees now."""
    return stamp_at(store, columns.LISTS[job], None)


def stamp_at(store: Store, table: str, version: int | None) -> Stamp | None:
    frame = store.find(table) if version is None else _whole(store, table, version)
    if frame is None or "run_id" not in frame.columns:
        return None
    return store.stamp_of(table, frame) or _format_1_stamp(store, table, frame, version)


def earlier_run(store: Store, job: str, run_id: str | None) -> Stamp:
    """The stamp of a run that was once live: by default, of the one before the live one."""
    table = columns.LISTS[job]
    found = [one.stamp or stamp_at(store, table, one.last_version) for one in _all(store, table)]
    stamps = [stamp for stamp in found if stamp]
    choices = [stamp for stamp in stamps if stamp.run_id == run_id]
    if run_id is None and stamps:
        first = max(at for at, stamp in enumerate(stamps) if stamp.run_id == stamps[0].run_id)
        choices = stamps[first + 1 :]
    if not choices:
        what = f"no run {run_id}" if run_id else "no earlier run"
        raise InputError(
            f"{store.where(table)} has {what} within its retention. `coldrec runs` lists the runs."
        )
    return _completed(store, choices[0])


def rows_of(store: Store, table: str, run_id: str) -> DataFrame | None:
    """A run's copy of a table, or None if it wrote none. A rollback's copy may lack rows."""
    copies = [
        (stamp.action == "rollback", -one.last_version)
        for one in _all(store, table)
        if (stamp := one.stamp or stamp_at(store, table, one.last_version))
        and stamp.run_id == run_id
    ]
    for _, version in sorted(copies):
        if (frame := _whole(store, table, -version)) is not None:
            return frame
    if copies:
        raise _gone(store, table, run_id)
    return None


def live_model(store: Store, job: str) -> tuple[DataFrame, str]:
    """The rows and the run of the live lists' model, or of one that `save` wrote since."""
    table, live = columns.MODELS[job], live_run(store, job)
    saved = stamp_at(store, table, None) if live is None else _schema_stamp(store, table)
    # Format 1 does not tell a saved model from a run's.
    is_saved = saved and (saved.action == "save" or (live is None and saved.format_version == 1))
    if saved and is_saved and (live is None or saved.ticket > live.ticket):
        run_id = saved.run_id
    elif live is not None:
        run_id = str(live.model_run_id)
    else:
        raise InputError(f"There is no model in {store.where(table)}: run with mode: fit first.")
    if (rows := model_of(store, table, run_id)) is None:
        raise InputError(
            f"{store.where(table)} does not hold the live lists' model, that of run {run_id}: "
            "run with mode: fit."
        )
    return rows, run_id


def model_of(store: Store, table: str, run_id: str) -> DataFrame | None:
    """A model's rows, copied, so that a rival's commit cannot take them away in mid-run."""

    def versions() -> Iterator[DataFrame | None]:
        yield store.find(table)
        earlier = _all(store, table)[1:]
        for one in sorted(earlier, key=lambda one: bool(one.stamp and one.stamp.run_id != run_id)):
            yield _whole(store, table, one.last_version)

    for frame in filter(None, versions()):
        rows = keep(frame.where(F.col("run_id") == run_id))
        if not rows.isEmpty():
            return rows
    return None


def _schema_stamp(store: Store, table: str) -> Stamp | None:
    frame = store.find(table)
    return store.stamp_of(table, frame) if frame else None


def _all(store: Store, table: str) -> list[Generation]:
    """The latest first."""
    if store.find(table) is None:
        return []
    commits = store.history(table)
    starts = [one for one in commits if _replaces(one)]
    edges = [commits[0].version + 1, *(one.version for one in starts)]
    found = [Generation(end - 1, one.stamp) for end, one in zip(edges, starts, strict=False)]
    if edges[-1] > commits[-1].version:
        found.append(Generation(edges[-1] - 1, None))
    return found


def _replaces(commit: Commit) -> bool:
    return commit.operation not in _SAME_ROWS and not commit.is_append


def _whole(store: Store, table: str, version: int) -> DataFrame | None:
    """An earlier version, unless it is beyond the retention or its files are gone."""
    try:
        frame = store.find(table, version)
        paths = frame.inputFiles() if frame else []
    except Exception as error:
        if "DELTA_" not in str(error):
            raise
        return None
    there = {entry.name for entry in Files(store.spark).children(_folder(paths))} if paths else ()
    return frame if all(path.rpartition("/")[2] in there for path in paths) else None


def _folder(paths: list[str]) -> str:
    return unquote(paths[0].rpartition("/")[0])


def _gone(store: Store, table: str, run_id: str) -> InputError:
    return InputError(
        f"The files of run {run_id} in {store.where(table)} have been cleaned up or erased."
    )


def _format_1_stamp(
    store: Store, table: str, frame: DataFrame, version: int | None
) -> Stamp | None:
    """The rows name their run. The rest is in its commit, or else in the `runs` table."""
    commits = [one for one in store.history(table) if version is None or one.version <= version]
    stamps = [one.stamp for one in commits if one.stamp]
    if first := frame.select("run_id").first():
        run_id = first[0]
    elif stamps:
        run_id = stamps[0].run_id
    elif published := runs.latest_published(store):
        run_id = published
    else:
        return None
    unknown = Stamp(run_id, "", format_version=1)
    return _completed(store, next((one for one in stamps if one.run_id == run_id), unknown))


def _completed(store: Store, stamp: Stamp) -> Stamp:
    """With what a format-1 stamp lacks."""
    if stamp.model_run_id:
        return stamp
    for run in runs.recent(store, 1, stamp.run_id):
        rows = {name: seen["rows"] for name, seen in run.inputs.items()}
        model_run_id = run.model_run_id or run.run_id
        return replace(stamp, as_of=run.as_of.isoformat(), model_run_id=model_run_id, rows=rows)
    # The run died before its `runs` row. Its model is the last one that was published up to it.
    models = [one.stamp for table in columns.MODELS.values() for one in _all(store, table)]
    before = (one.run_id for one in models if one and one.ticket <= stamp.ticket)
    return replace(stamp, model_run_id=next(before, stamp.run_id))
