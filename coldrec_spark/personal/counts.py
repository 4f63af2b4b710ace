"""What `coldrec check` says of the personal job's inputs."""

from __future__ import annotations

from pyspark.sql import Column
from pyspark.sql import functions as F

from coldrec_spark.core.terms import Vocabulary
from coldrec_spark.engine.frames import counts
from coldrec_spark.features.content import is_empty
from coldrec_spark.personal.job import PersonalJob


def count_inputs(job: PersonalJob) -> dict[str, int]:
    """Beyond what the stages count themselves. `lists` is the number of users who get one."""
    histories, catalog = job.described(job.like_from)
    is_cold = F.col("_candidate") & (F.col("_users") == 0)
    found = counts(
        catalog.terms,
        candidates_without_likes=F.count_if(is_cold),
        **_empties("fields", job.vocabulary),
    )
    found["lists"] = histories.users
    if job.user_terms is not None:
        found |= counts(
            job.user_terms.join(histories.frame, "user_id", "left"),
            lists=F.count("*"),
            users_without_events=F.count_if(F.col("draw").isNull()),
            **_empties("user_fields", job.user_vocabulary),
        )
        listed = found["lists"] - found["users_without_events"]
        found["users_with_events_outside_users"] = histories.users - listed
    return found


def _empties(key: str, vocabulary: Vocabulary) -> dict[str, Column]:
    return {
        f"{key}.{field.name}.empty": F.count_if(is_empty(column, field.kind))
        for column, field in vocabulary.fields.items()
    }
