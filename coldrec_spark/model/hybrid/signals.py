"""The names of the signals, and where the kernel puts each one.

A signal of an *item* is the same for every query. A signal of a *pair* is a view of the query,
such as a user's latest likes, in a channel, such as the users whom they share with the candidate.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.links import LINKS
from coldrec_spark.kernels.signals import FIRST_CONTENT
from coldrec_spark.model.content.vectors import ALL_TERMS, Content

PACES = ("pace 1/16", "pace 1/4", "pace 1", "pace 4")
AGES = ("age", "just out")
OF_LOOKALIKES = ("lookalikes' pace", "lookalikes' users", "lookalikes")
ITEM_SIGNALS = (*PACES, "users", *AGES, *OF_LOOKALIKES)

# The kinds of channel, beside LINKS. A view names those in which it gives a signal.
TASTE, WORDS, FIELD, DENSE = "taste", "words", "field", "vector"

Views = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class PairSignal:
    view: str
    kind: str
    """One of LINKS, or TASTE, WORDS, FIELD or DENSE."""
    channel: str
    """The kind again, or the field's name."""

    @property
    def name(self) -> str:
        own = f" {self.channel}" if self.kind in (FIELD, DENSE) else ""
        return f"{self.view}: {self.kind}{own}"


@dataclass(frozen=True, eq=False)
class SignalTable:
    """The pair signals of a job with this content. The first view has every channel."""

    views: Views
    content: Content

    @cached_property
    def channels(self) -> list[tuple[str, str | None]]:
        """The name and the kind of each channel, by number. One without weight has no kind."""
        found: list[tuple[str, str | None]] = [(name, name) for name in (*LINKS, TASTE)]
        for name, weight in self.content.weights.items():
            if name in self.content.dense_widths:
                found.append((name, DENSE))
            else:
                found.append((name, (WORDS if name == ALL_TERMS else FIELD) if weight else None))
        return found

    @cached_property
    def slots(self) -> Array:
        """Views x channels: each signal's number, or -1."""
        is_wanted = np.array(
            [[kind in kinds for _, kind in self.channels] for kinds in self.views.values()]
        )
        numbers = np.cumsum(is_wanted).reshape(is_wanted.shape) - 1
        return np.where(is_wanted, numbers, -1).astype(np.int32)

    @cached_property
    def signals(self) -> list[PairSignal]:
        return [
            PairSignal(view, kind, name)
            for view, kinds in self.views.items()
            for name, kind in self.channels
            if kind is not None and kind in kinds
        ]

    @cached_property
    def is_squared(self) -> Array:
        """A dense cosine is as often below 0 as above, so only the square of what is above
        counts."""
        return np.array([signal.kind in (TASTE, DENSE) for signal in self.signals])

    def ranges(self, taste_width: int) -> Array:
        """For each dense channel: its number, its first column and its end."""
        names = list(self.content.weights)
        numbers = [FIRST_CONTENT + names.index(name) for name in self.content.dense_widths]
        edges = np.cumsum([0, *self.content.dense_widths.values(), taste_width])
        return np.column_stack([[*numbers, len(LINKS)], edges[:-1], edges[1:]]).astype(np.int32)

    def marks(self, views: tuple[str, ...], kinds: tuple[str, ...] = ()) -> frozenset[int]:
        """The signals of one of these views, and of one of these kinds if any are given."""
        if (views, kinds) not in self._marks:
            self._marks[views, kinds] = frozenset(
                number
                for number, signal in enumerate(self.signals)
                if signal.view in views and (not kinds or signal.kind in kinds)
            )
        return self._marks[views, kinds]

    @cached_property
    def _marks(self) -> dict[object, frozenset[int]]:
        return {}


GROUPS = {
    **dict.fromkeys((*PACES, "users"), "how many use the item"),
    **dict.fromkeys(AGES, "the item's age"),
    **dict.fromkeys(OF_LOOKALIKES, "how many use its lookalikes"),
    "user fields": "users with the same fields",
    "own words": "the user's own words",
    "neighbours": "the page's neighbours",
    "shared": "shared users",
    "inherited": "users inherited from lookalikes",
    "near": "a close lookalike",
    TASTE: "the log's main tastes",
    WORDS: "shared words and values",
}


def group_of(signal: str | PairSignal) -> str:
    """The name under which reports show what a signal is worth."""
    if isinstance(signal, str):
        return GROUPS[signal]
    return GROUPS.get(signal.view) or GROUPS.get(signal.kind) or f"the field {signal.channel}"
