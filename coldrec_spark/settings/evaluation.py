"""The settings of `coldrec evaluate` and `coldrec tune`."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from coldrec_spark.settings.base import Settings


class EvaluationSettings(Settings):
    methods: (
        tuple[
            Literal[
                "hybrid", "paper", "cosine", "newest", "random", "lcca", "popularity",
                "mean", "item_means", "sd_svd", "cd_svd", "trending", "cooccurrence",
                "average_list", "mix",
            ],
            ...,
        ]
        | None
    ) = None  # fmt: skip
    """What to compare with the config's method. Default: all that fit the job."""
    replays: int = Field(3, ge=1)
    """Replay: how many earlier moments to run again."""
    horizon_days: float | None = Field(None, gt=0)
    """Replay: the days after each that are its truth. Default: the clock's horizon."""
    launch_days: float = Field(0, ge=0)
    """Replay: items of this many later days count as published already, with no event."""
    min_count: float = Field(0, ge=0)
    """Items: score only the queries whose true co-views add up to this."""
    holdout_share: float = Field(0.2, gt=0, lt=1)
    """The share of the used items to hold out, the latest first. In `personal`, of users too."""
    max_queries: int = Field(20_000, ge=1)
    """Score a seeded sample of this many queries or users."""
    protocol: Literal["paper", "cold", "replay"] | None = None
    """`paper` and `cold` hold data out; across domains users then keep 20% of their rows, or none.

    Default: `replay` where events have times.
    """
    folds: int = Field(5, ge=2)
    """Cross-domain: folds of shared users."""
    max_folds: int | None = Field(None, ge=1)
    """Cross-domain: run only this many of the folds."""
    measure: Literal["both", "ratings", "lists"] = "both"
    """Cross-domain: what to score."""
    sampled_items: int | None = Field(None, ge=1, le=10_000)
    """Cross-domain: rank each true item against this many random ones. Default: against all."""
    all_pairs: bool = False
    """Cross-domain: evaluate every ordered pair of domains."""


class TuneSettings(Settings):
    trials: int = Field(20, ge=1)
    """The most settings to try. The first is the config as it stands."""
    minutes: float = Field(30, gt=0)
    """No trial starts after this long."""
    goal: Literal["lists", "ratings"] = "lists"
    """Raise the headline metric of the lists, or lower RMSE."""
