"""Arrow columns as JSON, a column at a time. A row at a time takes five times as long."""

from __future__ import annotations

import json

import pyarrow as pa
import pyarrow.compute as pc

_join = pc.binary_join_element_wise


def as_json(values: pa.Array) -> pa.Array:
    """Write JSON as Spark does: a member that is null is left out.

    An object's first is never null.
    """
    if pa.types.is_struct(values.type):
        members = [
            _join(f'{"," if at else "{"}"{field.name}":', as_json(child), "").fill_null("")
            for at, (field, child) in enumerate(zip(values.type, values.flatten(), strict=True))
        ]
        return _join(*members, "}", "")
    if pa.types.is_list(values.type):
        offsets = pc.subtract(values.offsets, values.offsets[0])
        inner = values.values[values.offsets[0].as_py() : values.offsets[-1].as_py()]
        lists = pa.ListArray.from_arrays(offsets, as_json(inner), mask=values.is_null())
        return _join("[", pc.binary_join(lists, ","), "]", "")
    text = values.cast(pa.string())
    if pa.types.is_floating(values.type):
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 1e9))
        return pc.if_else(is_whole, _join(text, ".0", ""), text)
    if pa.types.is_integer(values.type):
        return text
    is_special = pc.match_substring_regex(text, r'["\\\x00-\x1f]').fill_null(False)
    escaped = [json.dumps(cell, ensure_ascii=False) for cell in text.filter(is_special).to_pylist()]
    return pc.replace_with_mask(
        _join('"', text, '"', ""), is_special, pa.array(escaped, pa.string())
    )


def lines(texts: pa.Array) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], _join(texts, "\n", "")), "")[
        0
    ].as_buffer()
