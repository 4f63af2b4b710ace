"""Search the settings that a run does not learn, on validation data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import ConfigError
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.log import log
from coldrec_spark.core.personal.settings import PersonalSettings
from coldrec_spark.evaluation.settings import TuneSettings

Key = tuple[str, ...]
Space = dict[Key, Sequence[Any]]


@dataclass(frozen=True)
class Tuned:
    changes: dict[Key, Any]
    before: float
    after: float
    trials: int


def item_space(settings: ItemSettings, is_dated: bool) -> Space:
    """Few values for each setting, so that trials meet stages that they can reuse."""
    space: Space = {("text", "log_counts"): (False, True)}
    if len(settings.fields) > 1:
        space |= {
            ("fields", name, "weight"): (0.25, 1.0, 4.0, 16.0) for name in sorted(settings.fields)
        }
    if settings.method != "cosine":
        space["expansion", "mode"] = ("fill", "blend", "none")
        space["neighbors", "cost"] = ("paper", "log")
        if is_dated:
            space["duration", "horizon_days"] = (0.0, 30.0, 90.0, 365.0)
    if settings.method == "hybrid":
        space["hybrid", "similar_items"] = (5, 10, 20, 40)
        space["hybrid", "audience_size"] = (100, 300)
    return space


def personal_space(settings: PersonalSettings, has_times: bool) -> Space:
    space: Space = {
        ("hybrid", "co_used_items"): (50, 100, 200),
        ("hybrid", "entries"): (150, 300, 600),
    }
    for key, fields in (("fields", settings.fields), ("user_fields", settings.user_fields)):
        if len(fields) > 1:
            space |= {(key, name, "weight"): (0.25, 1.0, 4.0) for name in sorted(fields)}
    if settings.fields:
        space["hybrid", "similar_items"] = (30, 100, 200)
    if settings.user_fields:
        space["profiles", "entries"] = (100, 200, 500)
    if has_times:
        space["hybrid", "half_life_days"] = (4.0, 14.0, 60.0)
    return space


def cross_domain_space(settings: CrossDomainSettings, goal: str) -> Space:
    space: Space = {
        ("lcca", "components"): (16, 32, 64, 128),
        ("lcca", "ridge"): (0.25, 1.0, 4.0, 16.0),
    }
    if goal == "ratings":
        space["ratings", "item_ridge"] = (3.0, 10.0, 30.0, 100.0)
    elif settings.method == "hybrid":
        space["hybrid", "svd_rank"] = (32, 64, 128)
        space["hybrid", "cooccurring"] = (20, 50, 100)
    return space


def search(
    space: Space, quality: Callable[[Mapping[Key, Any]], float], settings: TuneSettings, seed: int
) -> Tuned:
    """Maximise `quality(changes)`. The result is never worse than no change."""
    try:
        import optuna
    except ImportError:
        raise ConfigError("Tuning needs Optuna: install coldrec with its `tune` extra.") from None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tried: list[tuple[float, dict[Key, Any]]] = []

    def attempt(trial: Any) -> float:
        changes = {}
        if tried:
            changes = {
                key: trial.suggest_categorical(".".join(key), values)
                for key, values in space.items()
            }
        known = [value for value, earlier in tried if earlier == changes]
        tried.append((known[0] if known else quality(changes), changes))
        log.info(
            "trial %d: %.4f with %s",
            len(tried),
            abs(tried[-1][0]),
            trial.params or "the config as it is",
        )
        return tried[-1][0]

    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=5)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(attempt, n_trials=settings.trials, timeout=settings.minutes * 60)
    best, changes = max(tried, key=lambda pair: pair[0])
    return Tuned(changes, abs(tried[0][0]), abs(best), len(tried))
