"""Search the settings that a run does not learn, on validation data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coldrec_spark.errors import ConfigError
from coldrec_spark.log import log
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.evaluation import TuneSettings

Key = tuple[str, ...]
Space = dict[Key, Sequence[Any]]


@dataclass(frozen=True)
class Tuned:
    changes: dict[Key, Any]
    before: float
    after: float
    trials: int


def space_of(settings: Any, is_dated: bool, goal: str) -> Space:
    """What a run does not learn by itself."""
    if settings.JOB == "cross_domain":
        return _across_domains(settings, goal)
    space: Space = {("text", "log_counts"): (False, True)}
    for key, fields in (("fields", settings.fields), ("user_fields", settings.person_fields)):
        space |= {
            (key, name, "weight"): (0.25, 1.0, 4.0, 16.0)
            for name in sorted(fields)
            if len(fields) > 1
        }
    if settings.JOB == "items" and settings.method in ("paper", "hybrid"):
        space |= {
            ("expansion", "mode"): ("fill", "blend", "none"),
            ("neighbors", "cost"): ("paper", "log"),
        }
        space |= {("duration", "horizon_days"): (0.0, 30.0, 90.0, 365.0)} if is_dated else {}
    if settings.method == "hybrid":
        space |= {
            ("hybrid", "similar_items"): (5, 10, 20, 50, 100),
            ("hybrid", "entries"): (100, 300, 1000),
        }
    return space


def _across_domains(settings: CrossDomainSettings, goal: str) -> Space:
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
