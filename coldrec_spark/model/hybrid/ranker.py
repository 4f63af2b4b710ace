"""The ranker: the chance that a query takes an item next is a softmax of a linear score.

    score = Σ weight · item signal  +  Σ (cold · (1 - warmth) + warm · warmth) · log(1 + s)
                                    +  Σ strong · log(1 + s / 16)

`s` is a pair signal over its usual size. An item's `warmth` lets the log say how soon an item's
own users overrule its content, and `strong` how much more a close match is worth than a faint one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.scoring import logs_of
from coldrec_spark.model.hybrid.signals import ITEM_SIGNALS, SignalTable
from coldrec_spark.storable import storable

FORMS = ("cold", "warm", "strong")


@storable
@dataclass(frozen=True)
class Ranker:
    weights: Mapping[str, Sequence[float]]
    """By signal: one weight for an item's, and one for each of FORMS for a pair's."""
    learned_from: list[str] = field(default_factory=list)
    """The kinds of trial. With none, the weights are the built-in ones."""
    events: int = 0
    """How many events it was learned from."""
    share: float = 1.0
    """The share of the users whom those events were drawn from."""
    worth: Mapping[str, float] = field(default_factory=dict)
    """By group of signals: how many times likelier it makes the items that were taken."""

    @staticmethod
    def built_in(table: SignalTable, weights: Mapping[str, Sequence[float]]) -> Ranker:
        """`weights` go by view and kind, and the fields of one kind share theirs."""
        sharing = Counter((signal.view, signal.kind) for signal in table.signals)
        own = {name: list(weights[name]) for name in ITEM_SIGNALS}
        for signal in table.signals:
            together = weights[f"{signal.view}: {signal.kind}"]
            own[signal.name] = [weight / sharing[signal.view, signal.kind] for weight in together]
        return Ranker(own)

    def of_items(self) -> Array:
        return np.array([self.weights[name][0] for name in ITEM_SIGNALS], np.float32)

    def of_pairs(self, table: SignalTable) -> Array:
        """FORMS x signals."""
        return np.array(
            [self.weights[signal.name] for signal in table.signals], np.float32
        ).T.copy()

    def flat(self, table: SignalTable) -> Array:
        """All weights, in the order of `features`."""
        return np.append(self.of_items(), self.of_pairs(table)).astype(float)

    @staticmethod
    def named(flat: Array, table: SignalTable) -> dict[str, list[float]]:
        """The inverse of `flat`, rounded so that the last bits of a sum move no list."""
        of_items, of_pairs = np.split(flat.round(4), [len(ITEM_SIGNALS)])
        names = [*ITEM_SIGNALS, *(signal.name for signal in table.signals)]
        values = [*of_items[:, None].tolist(), *of_pairs.reshape(len(FORMS), -1).T.tolist()]
        return dict(zip(names, values, strict=True))


def features(item_signals: Array, pair_signals: Array, warmth: Array) -> Array:
    """Pairs x weights: what the score is linear in."""
    faint, strong = logs_of(pair_signals)
    return np.hstack([item_signals, faint * (1 - warmth[:, None]), faint * warmth[:, None], strong])
