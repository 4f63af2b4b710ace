"""Give an input's columns our names. A dotted name reaches into nested objects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from coldrec_spark.errors import InputError
from coldrec_spark.model.cells import faults
from coldrec_spark.model.cells.names import listed, match_columns
from coldrec_spark.settings.source import Shape, Source


def renamed(
    frame: DataFrame,
    source: Source,
    shape: Shape,
    label: str,
    described: Mapping[str, Column] | None = None,
    without: str | None = None,
) -> DataFrame:
    """A typed frame under our names, beside the `described` columns.

    Where an id lies in a list of objects, as an order's items do, each object becomes a row.
    """
    described, fields = described or {}, frame.schema.fields
    frame = frame.select("*", *described.values()) if described else frame
    frame = frame.toDF(*(f"_c{at}" for at in range(len(fields))), *described)
    own = [(at, (), f.dataType) for at, f in enumerate(fields) if f.name != without]
    inner = [(at, path, kind) for at, _, top in own for path, kind in _parts(top)]
    found = [*own, *inner]
    names = [".".join((fields[at].name, *path)) for at, path, _ in found]
    positions = match_columns(names[: len(own)], source, shape, label, names[len(own) :])
    lists = set()
    for name, kind in shape.kinds.items():
        if name not in positions or source.switches_off(name):
            continue
        at, path, stored = found[positions[name]]
        is_single = kind not in ("any", "vector")
        if name in shape.required or is_single:
            _check_structure(names[positions[name]], stored, is_single, label)
        if is_single and path and isinstance(fields[at].dataType, T.ArrayType):
            lists.add(f"_c{at}")
    for column in sorted(lists):
        frame = frame.withColumn(column, F.explode_outer(column))
    cells = {
        name: ".".join(map(quoted, (f"_c{found[at][0]}", *found[at][1])))
        for name, at in positions.items()
    }
    return frame.selectExpr(*(f"{cell} AS `{name}`" for name, cell in cells.items()), *described)


def quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def check_parts(parts: Sequence[Sequence[str]], source: Source, shape: Shape, label: str) -> None:
    """`parts` are the columns of each kind of file in one input."""
    for name in shape.optional:
        if len({name in columns for columns in parts}) > 1 and not source.switches_off(name):
            raise InputError(
                f"{label}: only some of its files have the column '{name}'. Add it to the others, "
                f"or do without it: `columns: {{{name}: null}}`."
            )


def _parts(stored: T.DataType) -> Iterator[tuple[tuple[str, ...], T.DataType]]:
    """The path and the type of everything inside an object, or inside a list of them."""
    element = stored.elementType if isinstance(stored, T.ArrayType) else stored
    for field in element.fields if isinstance(element, T.StructType) else ():
        yield (field.name,), field.dataType
        yield from (((field.name, *path), kind) for path, kind in _parts(field.dataType))


def _check_structure(name: str, stored: T.DataType, is_single: bool, label: str) -> None:
    if parts := [".".join((name, *path)) for path, _ in _parts(stored)]:
        raise InputError(
            f"{label}: column '{name}' holds objects. Name the part that you mean, with a dot."
            f"\n  Its parts: {listed(parts)}."
        )
    if is_single and isinstance(stored, T.ArrayType | T.MapType):
        raise InputError(f"{label}: column '{name}' {faults.LISTS}.")
