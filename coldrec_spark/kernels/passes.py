"""What a solver needs of the row blocks, so that it runs with or without Spark."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Protocol

import numpy as np

from coldrec_spark.kernels.arrays import Array, reciprocal
from coldrec_spark.kernels.products import ByItem

# Cholesky's R is good to the square of the condition number times the rounding error.
MAX_CHOLESKY_CONDITION = 1e3

Deal = Callable[..., Iterable[Any]]


class Passes(Protocol):
    @property
    def count(self) -> int:
        """Into how many groups `regroup` deals."""

    def sum(self, function: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """The sums over all blocks, part by part, of `function(block, *arguments)`."""

    def sum_once(
        self, function: Callable[..., tuple[Any, ...]], *arguments: Any
    ) -> tuple[Any, ...]:
        """Make one pass as `sum` does, where no other pass follows.

        Without any block, it gives no parts.
        """

    def kept(self) -> Passes:
        """The same blocks, computed once."""

    def map(self, function: Callable[..., Any], *arguments: Any) -> Passes:
        """New blocks: `function(block, *arguments)` of each."""

    def solve(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(passes, *arguments)`, wherever its many passes are cheapest."""

    def collect(self) -> list[Any]:
        """The blocks themselves. The caller bounds their size."""

    def regroup(
        self, deal: Deal, gather: Callable[..., Any], *arguments: Any, at_least: int = 1
    ) -> Passes:
        """Deal the contents to as many new blocks, or on Spark to `at_least` so many.

        `deal(block, count, *arguments)` gives a piece for each of them, and `gather(pieces,
        *arguments)` makes one of its pieces.
        """

    def joined(
        self,
        other: Any,
        deal: Deal,
        gather: Callable[..., Any],
        *arguments: Any,
    ) -> Passes:
        """Regroup our blocks together with those of another of our kind."""


@dataclass(frozen=True)
class OneBlock:
    """Passes over data that one process holds."""

    block: Any
    count: int = 1

    def sum(self, function: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        return add_up([function(self.block, *arguments)])

    sum_once = sum

    def kept(self) -> OneBlock:
        return self

    def map(self, function: Callable[..., Any], *arguments: Any) -> OneBlock:
        return OneBlock(function(self.block, *arguments))

    def solve(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self, *arguments)

    def collect(self) -> list[Any]:
        return [self.block]

    def regroup(
        self, deal: Deal, gather: Callable[..., Any], *arguments: Any, at_least: int = 1
    ) -> OneBlock:
        return OneBlock(gather([*deal(self.block, 1, *arguments)], *arguments))

    def joined(
        self,
        other: OneBlock,
        deal: Deal,
        gather: Callable[..., Any],
        *arguments: Any,
    ) -> OneBlock:
        pieces = [piece for side in (self, other) for piece in deal(side.block, 1, *arguments)]
        return OneBlock(gather(pieces, *arguments))


def add_up(results: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """The sums, part by part, of the results of some blocks."""

    def add(total: Any, part: Any) -> Any:
        if isinstance(part, ByItem):
            return part.added_to(total)
        return part if total is None else total + part

    totals: tuple[Any, ...] = ()
    for parts in results:
        totals = tuple(add(total, part) for total, part in zip_longest(totals, parts))
    return totals


@dataclass
class Triangle:
    """The R of a tall matrix's QR. Adding two stacks the matrices: a tall-skinny QR."""

    r: Array

    @classmethod
    def of(cls, rows: Array) -> Triangle:
        """By Cholesky where the columns are far from dependent, which is many times faster."""
        if not rows.size:
            return cls(rows[:0])
        gram = rows.T @ rows
        scale = reciprocal(np.sqrt(np.diag(gram)))
        values = np.linalg.eigvalsh(gram * scale * scale[:, None])
        if values[0] * MAX_CHOLESKY_CONDITION**2 > values[-1]:
            return cls(np.linalg.cholesky(gram).T)
        return cls(np.asarray(np.linalg.qr(rows, mode="r")))

    def __add__(self, other: Triangle) -> Triangle:
        return Triangle.of(np.vstack([self.r, other.r]))
