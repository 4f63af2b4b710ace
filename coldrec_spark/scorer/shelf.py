"""Candidates, ready for the top-k kernel, and the lists that several sets of them give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.core.columns import FALLBACK_REASONS, FROM_MODEL
from coldrec_spark.core.kernels.operands import Kernel
from coldrec_spark.core.kernels.topk import Block, Explainer, search
from coldrec_spark.core.kernels.vectors import index, lookup


@dataclass(frozen=True)
class Recommendation:
    item_id: str
    score: float
    origin: str
    reasons: list[str] | None


class Hit(NamedTuple):
    item_id: str
    score: float
    prior: float
    reasons: list[str] | None
    group: str | None
    duration: float

    def shown(self, fallback: str) -> Recommendation:
        if self.score > 0:
            return Recommendation(self.item_id, self.score, FROM_MODEL, self.reasons)
        reasons = None if self.reasons is None else [FALLBACK_REASONS[fallback]]
        return Recommendation(self.item_id, 0.0, fallback, reasons)


class Shelf:
    def __init__(self, rows: pa.Table) -> None:
        """The join's columns for candidates, and for `paper`'s rerank `duration`."""
        self.block = Block(rows)
        order, self._extras = pc.sort_indices(rows["id"]), {}
        for name in {"group", "duration"} & {*rows.column_names}:
            self._extras[name] = rows[name].take(order).to_pylist()
        for ids in (self.block.ids, self.block.match_keys, *(self.block.labels or ())[:1]):
            index(ids)

    def hits(
        self, query: pa.Table, k: int, cap: int, kernel: Kernel, explain: Explainer | None
    ) -> list[Hit]:
        if not len(self.block.ids):
            return []
        found = search(query, self.block, k, cap, kernel, explain)
        ids, rows = found["item_id"], lookup(found["item_id"], self.block.ids)
        groups, durations = (
            [self._extras[name][row] if name in self._extras else absent for row in rows]
            for name, absent in (("group", None), ("duration", 1.0))
        )
        parts = (found[name].tolist() for name in ("score", "prior", "reasons"))
        return list(map(Hit, ids.tolist(), *parts, groups, durations))


def merged(lists: Sequence[list[Hit]], k: int, cap: int) -> list[Hit]:
    """In the kernel's own order, in which the lists of several blocks give that of their union."""
    if len(lists) == 1:
        return lists[0]
    hits = sorted(
        (hit for one in lists for hit in one),
        key=lambda h: (-h.score, 0 if h.score else -h.prior, h.item_id),
    )
    taken: Counter[str | None] = Counter()
    kept = []
    for hit in hits:
        taken[hit.group] += 1
        if hit.group is None or not cap or taken[hit.group] <= cap:
            kept.append(hit)
    return kept[:k]
