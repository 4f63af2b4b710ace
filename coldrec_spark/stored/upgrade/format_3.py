"""Format 3, whose `hybrid` had a fixed score, and whose blocks held codes for its reasons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import reciprocal
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.activity import Activity
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.vectors import CHANNEL
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.trending import Trending
from coldrec_spark.stored import parts
from coldrec_spark.stored.tables import Rows, RowsInMemory
from coldrec_spark.stored.upgrade.hybrids import OldItems, activity_of, hybrid_of, with_candidates

_ITEM_KEYS = 1000 * CHANNEL
_REPLACED = (parts.HEADER, parts.BLOCK)


@dataclass(frozen=True)
class Overlaid:
    """Stored rows, with another header and other blocks."""

    stored: Rows
    new: RowsInMemory

    @property
    def names(self) -> list[str]:
        return self.stored.names

    def matching(
        self, column: str, values: Sequence[str], columns: list[str] | None = None
    ) -> pa.Table:
        wanted = columns or self.names
        old = self.stored.matching(column, values, list(dict.fromkeys([*wanted, "part"])))
        old = old.filter(pc.invert(pc.is_in(old["part"], pa.array(_REPLACED))))
        both = pa.concat_tables(
            [old, self.new.matching(column, values)], promote_options="permissive"
        )
        return both.select(wanted)


def upgraded(rows: Rows, model: Rows | None) -> Rows:
    """`rows` are a snapshot, whose blobs may be in the `model`, or they are the model itself."""
    texts = b"".join(rows.matching("part", _REPLACED, ["data"])[0].to_pylist())
    if b'"class": "Paces"' not in texts and b'"sources": {"blob"' not in texts:
        return rows
    sources = [rows, model] if model else [rows]
    (header,), blocks = parts.values_in(sources, *_REPLACED, earlier=_EARLIER)
    if blocks and isinstance(header.model, Hybrid):
        old = CandidateBlock.merged(blocks)
        traits = header.model.traits(old.facts, _content(old.vectors))
        ranker, block = with_candidates(header.model, old.facts, traits)
        header, blocks = replace(header, model=ranker), [block]
    new = [
        parts.rows_of(parts.HEADER, header),
        *(parts.rows_of(parts.BLOCK, own) for own in blocks),
    ]
    return Overlaid(rows, RowsInMemory(pa.concat_tables(new)))


def _content(vectors: Vectors) -> Vectors:
    """A candidate's vector began with its content, times the factor in its last column but one."""
    is_content = vectors.keys < _ITEM_KEYS
    content = Vectors(
        vectors.keys[is_content], vectors.sparse[:, is_content], vectors.dense[:, :-2]
    )
    return content.scaled(reciprocal(vectors.dense[:, -2]))


def _activity(paces: Any) -> Activity:
    """Its arrays had one more row, for an item that was not known."""
    arrays = (paces.users, paces.start, paces.recent, paces.trending)
    return activity_of(paces.now, *(np.asarray(own[:-1]) for own in arrays))


def _hybrid(*, settings: Any, content: Any, usage: Any, **more: Any) -> Hybrid:
    kept = {name: more[name] for name in more.keys() - {"weights", "way", "learned_from"}}
    co_use = usage.co_use
    items = OldItems(
        usage.items.ids, usage.names, co_use.content, co_use.counts, _activity(usage.paces)
    )
    model = hybrid_of(settings, content, items, min(usage.entries, 1000), **kept)
    return replace(model, known=replace(model.known, busy=usage.busy))


def _trending(*, paces: Any, **more: Any) -> Trending:
    return Trending(activity=_activity(paces), **more)


def _block(*, sources: object, **more: Any) -> CandidateBlock:
    return CandidateBlock(**more)


_EARLIER = {
    **dict.fromkeys(("Paces", "Usage", "CoUse", "Weights", "Inheritance"), SimpleNamespace),
    "PersonalHybrid": _hybrid,
    "ItemHybrid": _hybrid,
    "Trending": _trending,
    "CandidateBlock": _block,
}
