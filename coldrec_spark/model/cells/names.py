"""Which of an input's columns is which of ours."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Iterator, Sequence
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
_WITHOUT = {
    "time": "as_of and lookback_days leave none of its rows out",
    "published": "no item is new by its date",
    "rating": "every row counts as liking",
    "type": "every row counts as liking, whatever happened. List what each value means in "
    "`event_types`",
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
            remedy = f"Name yours with `columns: {{{name}: ...}}`, "
            remedy += "or give `names` if there is no header."
            raise InputError(
                f"{label} has no column '{theirs}'. "
                f"{'Rename yours.' if source is IN_MEMORY else remedy}\n  Its columns: "
                f"{listed([*names, *nested])}.{suggestion(theirs, [*names, *nested])}"
            )
    if shape.is_closed:
        read = [[*names, *nested][at] for name, at in positions.items() if name in shape.kinds]
        _check_all_read(names, read, source, shape, label)
    for at, name in enumerate(names):
        positions.setdefault(column_name(name) or f"c{at}", at)
    return positions


def overlooked(columns: Sequence[str], source: Source, shape: Shape) -> Iterator[str]:
    """A warning for each optional column that seems to be there under another name, or misspelt."""
    used = {loosely(str(name)) for name in (*shape.kinds, *source.columns.values())}
    free = [name for name in columns if loosely(name) not in used and not name.startswith("_")]
    for name, pattern in LOOKS_LIKE.items():
        if name == "type":
            is_missing = name not in shape.required and "weight" in shape.optional
        else:
            is_missing = name in shape.optional and name not in columns
        alike = [own for own in free if re.fullmatch(pattern, loosely(own))]
        alike += difflib.get_close_matches(name, free, 1, 0.9)
        if is_missing and alike and not source.switches_off(name):
            remedy = f"add `columns: {{{name}: {alike[0]}}}`; if not, `{{{name}: null}}`"
            yield (
                f"there is no column '{name}', so {_WITHOUT[name]}. If {alike[0]} is that "
                f"column, {'rename it' if source is IN_MEMORY else remedy}."
            )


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
