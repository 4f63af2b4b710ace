"""What a job's settings and inputs imply, alike for a run and for a fit without Spark."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from coldrec_spark.errors import ConfigError
from coldrec_spark.model.events.fold import Meaning
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.jobs import ContentSettings, JobSettings


def takes_all(settings: JobSettings, inputs: Collection[str], is_dated: bool) -> bool:
    """Whether old items are candidates too. So they are where nothing says which are new."""
    if not isinstance(settings, ContentSettings) or settings.scope == "all":
        return True
    return isinstance(settings, ItemSettings) and not (
        is_dated or {"events", "coviews"} & {*inputs}
    )


def domains_of(settings: CrossDomainSettings, inputs: Collection[str]) -> list[str]:
    """The domains of a fit by name, the target's last."""
    given = {name.removeprefix("domains.") for name in inputs if name.startswith("domains.")}
    if settings.target not in given or len(given) < 2:
        raise ConfigError(f"domains must hold the target, '{settings.target}', and a source.")
    return [*sorted(given - {settings.target}), settings.target]


def log_names(domains: Sequence[str]) -> list[str]:
    """The logs by their number in a history. The first holds the candidates."""
    return [f"domains.{name}" for name in (domains[-1], *domains[:-1])] if domains else ["events"]


def meaning_of(
    settings: JobSettings, scales: Mapping[str, RatingScale], logs: Sequence[str]
) -> Meaning:
    hours = settings.sessions.window_hours if isinstance(settings, ItemSettings) else None
    by_domain = {number: scales[name] for number, name in enumerate(logs) if name in scales}
    return Meaning(settings, by_domain, settings.lookback_start, hours and hours * 3600)
