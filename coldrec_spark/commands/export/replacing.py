"""An export replaces nothing but an earlier export, and only once the new one is whole."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from coldrec_spark.commands.export.request import ExportRequest
from coldrec_spark.engine.files import File, Files
from coldrec_spark.errors import ConfigError

_MARKER = re.compile(r"_SUCCESS|\.(_SUCCESS|part-.*)\.crc")
_LAST_HEADINGS = rb"_id,(items|users|title,score,origin,reasons),run_id"
_OPENING = re.compile(
    rb'(query|user|item)(_id,(shelf_rank,shelf,)?rank,(item|user))?%s\r?\n|\{"(query|user|item)_id":"'
    % _LAST_HEADINGS
)
_ENDING = re.compile(rb'(\d{8}T\d{6}-[0-9a-f]{6}"?\}?|%s)\s*\Z' % _LAST_HEADINGS)
_COLUMNS = re.compile(
    r"(query|user|item)(_id,(shelf_rank,shelf,)?rank,(item|user))?" + _LAST_HEADINGS.decode()
)


@contextmanager
def replacing(files: Files, request: ExportRequest) -> Iterator[str]:
    """Gives a folder to write the parts into."""
    destination = request.destination
    if not _is_replaceable(files, destination):
        raise ConfigError(f"{destination} holds something other than an export: choose another.")
    scratch = f"{destination}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        yield scratch
        written = files.data_files(files.find(scratch))[0].path if request.is_one_file else scratch
        _swap(files, written, destination, f"{scratch}.old")
    finally:
        files.delete(scratch)


def _swap(files: Files, new: str, destination: str, aside: str) -> None:
    """The earlier export is deleted only once the new one is in its place."""
    if has_earlier := files.exists(destination):
        files.rename(destination, aside)
    try:
        files.rename(new, destination)
    except BaseException:
        if has_earlier:
            files.rename(aside, destination)
        raise
    files.delete(aside)


def _is_replaceable(files: Files, destination: str) -> bool:
    """Nothing is there but an export, of this release or an earlier one: its content tells."""
    if not files.exists(destination):
        return True
    (found,) = files.find(destination)
    if not found.is_folder:
        return _is_export(files, found)
    return all(
        not child.is_folder
        and (
            _MARKER.fullmatch(child.name)
            or (child.name[:5] == "part-" and _is_export(files, child))
        )
        for child in files.children(destination)
    )


def _is_export(files: Files, file: File) -> bool:
    head = files.head(file, 200)
    if head.startswith(b"PAR1"):
        return bool(
            _COLUMNS.fullmatch(",".join(name for name, _ in files.parquet_columns([file])[0]))
        )
    return not head or bool(_OPENING.match(head) and _ENDING.search(files.tails([file], 200)[0]))
