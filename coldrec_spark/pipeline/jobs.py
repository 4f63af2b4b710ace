"""The steps that every job has, and each job's own by its name."""

from __future__ import annotations

from typing import Protocol

from pyspark.sql import DataFrame

from coldrec_spark.pipeline.cross_domain import job as cross_domain
from coldrec_spark.pipeline.items import job as items
from coldrec_spark.pipeline.job import Counted, Fitted, Job, QueryRows, Results
from coldrec_spark.pipeline.personal import job as personal


class Steps(Protocol):
    def count(self, job: Job) -> Counted:
        """Fold the events into histories, and turn the catalog into facts and terms."""

    def learn(self, counted: Counted) -> Fitted:
        """Fit a model, or bring the saved one up to today's counts."""

    def candidates(self, counted: Counted) -> DataFrame:
        """The rows from which the model makes its candidates."""

    def queries(self, counted: Counted, fitted: Fitted) -> QueryRows:
        """The rows from which it makes its queries."""

    def apply(self, counted: Counted, fitted: Fitted) -> Results:
        """Make the lists, and whatever else the job publishes."""

    def inspect(self, counted: Counted) -> dict[str, int]:
        """For `coldrec check`: counts that describe the inputs. It raises what a fit would."""


def steps_of(job: Job) -> Steps:
    by_name: dict[str, Steps] = {"items": items, "personal": personal, "cross_domain": cross_domain}
    return by_name[job.settings.JOB]
