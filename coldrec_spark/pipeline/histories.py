"""The step that all jobs start with: from a job's logs and users to blocks of histories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.errors import InputError
from coldrec_spark.model.events.histories import APART, EXCLUDED, LISTED
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.jobs import meaning_of
from coldrec_spark.pipeline.events import Events, log_rows, marked, rating_scales
from coldrec_spark.pipeline.job import Counted, Fitted, Job, QueryRows
from coldrec_spark.pipeline.rules import place, rule_value


def scales_of(job: Job) -> Mapping[str, RatingScale]:
    """A saved model of users keeps the scales that it was fitted with."""
    logs = job.data.logs
    rated = {name: log for name, log in logs.items() if "rating" in log.columns}
    if job.saved is None or job.settings.KEY == "query_id":
        return rating_scales(rated, job.settings.ratings) if rated else {}
    for name in logs:
        if (name in rated) != (name in job.saved.model.scales) and job.data.sizes[name]:
            has = "now has a" if name in rated else "has no"
            raise InputError(f"{name} {has} column 'rating', unlike the model's: fit again.")
    return job.saved.model.scales


def events_of(
    job: Job, scales: Mapping[str, RatingScale], terms: Sequence[DataFrame] = ()
) -> Events:
    """What else is known of the users travels with their events, and so needs no join."""
    data, names = job.data, job.log_names
    rows = [
        log_rows(data.frames[name], number if len(names) > 1 else None)
        for number, name in enumerate(names)
        if name in data.frames
    ]
    if (users := data.get("users")) is not None:
        match = F.coalesce(rule_value(job.settings.rules.same), F.lit(APART))
        listed = users.select("user_id", match.alias("item_id"), *place(job.settings))
        rows.append(marked(listed, LISTED))
    if job.settings.KEY == "user_id" and (pairs := data.get("rules.exclusions")) is not None:
        rows.append(marked(pairs.select("user_id", "item_id"), EXCLUDED))
    size = sum(data.sizes.get(name, 0) for name in (*data.logs, "users", "rules.exclusions"))
    meaning = meaning_of(job.settings, scales, names)
    return Events.of(job.engine, [*rows, *terms], size, meaning, job.settings.timezone)


def user_queries(counted: Counted, fitted: Fitted) -> QueryRows:
    """A row for each listed user, or without `users` for each who has an event."""
    job, events = counted.job, counted.events
    assert events
    are_listed, are_placed = "users" in job.data.frames, job.settings.rules.near is not None
    rows = events.query_rows(
        job.settings.moment, fitted.model.clock.horizon, are_listed, are_placed
    )
    return QueryRows(rows, events.blocks.count)
