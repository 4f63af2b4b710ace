"""Which of an input's columns is which of ours."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from itertools import islice

from coldrec_spark.columns import column_name, loosely
from coldrec_spark.errors import InputError
from coldrec_spark.model.cells.conditions import mentions
from coldrec_spark.settings.base import suggestion
from coldrec_spark.settings.source import EVENT_TYPE, IN_MEMORY, Shape, Source

# What a column that is left unread may well be, by its name.
LOOKS_LIKE = {
    "time": r"\w*(timestamp|datetime|date|time)(utc|float|ms)?|ts|(created|occurred)at",
    "published": r"(publi|release|creat|launch)\w*(date|time|timestamp|at|on|year)|date(added)?",
    "rating": r"\w*(rating|stars)\w*",
    "type": EVENT_TYPE,
}


def match_columns(
    names: Sequence[str], source: Source, shape: Shape, label: str, nested: Sequence[str] = ()
) -> dict[str, int]:
    """The position of every column by the name that it gets: ours first, then the file's own.

    The positions of `nested` follow those of `names`.
    """
    ours = {column_name(name): theirs for name, theirs in source.columns.items()}
    positions = {}
    for name in {**shape.kinds, **ours}:
        theirs = ours.get(name, name)
        if theirs is None:
            if name in shape.required:
                raise InputError(f"{label}: the column '{name}' is needed, so it cannot be null.")
            continue
        if isinstance(theirs, int):
            found = [theirs] if 0 <= theirs < len(names) else []
        else:
            found = _where(names, theirs) or [len(names) + at for at in _where(nested, theirs)]
        if len(found) > 1:
            raise InputError(
                f"{label} has {len(found)} columns that could be '{theirs}': rename one."
            )
        if found:
            positions[name] = found[0]
        elif name in shape.required or name in ours:
            raise InputError(
                f"{label} has no column '{theirs}'. Name yours with `columns: {{{name}: ...}}`, "
                "or give `names` if there is no header.\n  Its columns: "
                f"{listed([*names, *nested])}.{suggestion(theirs, [*names, *nested])}"
            )
    if shape.is_closed:
        read = [[*names, *nested][at] for name, at in positions.items() if name in shape.kinds]
        _check_all_read(names, read, source, shape, label)
    for at, name in enumerate(names):
        positions.setdefault(column_name(name) or f"c{at}", at)
    return positions


def _check_all_read(
    names: Sequence[str], read: Collection[str], source: Source, shape: Shape, label: str
) -> None:
    unread = [
        name
        for name in names
        if column_name(name)
        and not any(path == name or path.startswith(f"{name}.") for path in read)
        and not source.switches_off(column_name(name))
        and not mentions(source.where or "", [column_name(name)])
    ]
    if not unread:
        return
    remedy = (
        "Rename what is one of those, and drop the rest."
        if source is IN_MEMORY
        else "Name what is one of those with `columns`, and switch the rest off, as in "
        f"`columns: {{{column_name(unread[0])}: null}}`."
    )
    raise InputError(
        f"{label} has columns that are not read: {listed(unread)}. Its rows would hold without "
        f"them. It takes {', '.join({**shape.required, **shape.optional})}. {remedy}"
    )


def _where(names: Sequence[str], wanted: str) -> list[int]:
    exact = [at for at, name in enumerate(names) if name == wanted]
    return exact or [at for at, name in enumerate(names) if loosely(name) == loosely(wanted)]


def listed(names: Sequence[str]) -> str:
    return ", ".join(re.sub(r"\s+", " ", name)[:40] for name in islice(names, 30))
