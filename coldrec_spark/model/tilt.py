"""A change to the part of each candidate's score that is the same for every query.

It is a factor for each candidate, so no block is built again. Events between runs make one, and so
does a shelf that is to be about one item.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.operands import Candidates


class Factors(NamedTuple):
    """What a shift of a ranker's scores comes to in each of its stages."""

    shift: Array
    """In logarithms."""
    join: Array
    cold_join: Array
    """For a query that says nothing of a taste."""
    head: Array
    tail: Array
    shared: tuple[Array, Array] | None = None
    """For the head and the tail, what is then added to every query's score alike."""


@dataclass(frozen=True, eq=False)
class Tilt:
    is_used: Array
    """Whether each candidate has users."""
    make_simple_rule: Callable[[], Candidates]
    factors: Factors | None = None
    """Only a ranker has them."""

    @cached_property
    def simple_rule(self) -> Candidates:
        """The candidates with today's prior. Few queries need it, so it is made on demand."""
        return self.make_simple_rule()
