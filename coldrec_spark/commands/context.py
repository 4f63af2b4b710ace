"""What every command on Spark starts with: a session, the output, and the way to read its job."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from coldrec_spark.engine import checkpoints, session
from coldrec_spark.engine.files import Files
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.log import log
from coldrec_spark.output import retention
from coldrec_spark.output.embeddings import EmbeddingTable
from coldrec_spark.output.store import Store
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.pipeline.job import Job
from coldrec_spark.progress import Record, recording
from coldrec_spark.settings.config import Config
from coldrec_spark.settings.moments import DAY
from coldrec_spark.stored.summary import new_run_id, started

CHECKPOINT_DAYS = 2


@dataclass(frozen=True)
class Context:
    config: Config
    engine: Engine
    store: Store

    @staticmethod
    def of(config: Config) -> Context:
        config.output.check_folder()
        spark = session.start(
            f"coldrec {config.job}", config.properties, config.base if config.uses_catalog else None
        )
        store = Store(spark, config.output, config.retention_days)
        return Context(config, Engine(spark, config.engine, EmbeddingTable(store)), store)

    def inputs(self, **changes: Any) -> Inputs:
        return Inputs(self.engine, self.config.job_settings().model_copy(update=changes))

    def job(self, inputs: Inputs, is_scoring: bool = False) -> Job:
        return Job(self.engine, inputs.data(self.config.inputs, is_scoring), inputs.settings)

    @contextmanager
    def working(self, record: Record | None = None, run_id: str | None = None) -> Iterator[Record]:
        """With a record of the stages, and a checkpoint folder of its own that is deleted at
        the end."""
        record = record or Record()
        record.label = session.labelled
        with ExitStack() as stack:
            if root := self._checkpoint_root:
                stack.enter_context(
                    checkpoints.in_folder(
                        self.engine.spark, f"{root}/coldrec-{run_id or new_run_id()}"
                    )
                )
            else:
                self._advise_on_the_server_s_checkpoints()
            yield stack.enter_context(recording(record))

    def clean(self, with_tables: bool) -> None:
        self.clean_checkpoints(CHECKPOINT_DAYS)
        if with_tables:
            retention.clean(self.store, self.config.job)

    def clean_checkpoints(self, days: int) -> None:
        """A folder's name says when its run started; object stores keep no time for it."""
        files = Files(self.engine.spark)
        for folder in files.children(root) if (root := self._checkpoint_root) else ():
            if (
                folder.name.startswith("coldrec-")
                and time.time() - started(folder.name[8:]) >= days * DAY
            ):
                files.delete(folder.path)

    def _advise_on_the_server_s_checkpoints(self) -> None:
        spark = self.engine.spark
        if folder := checkpoints.left_on_the_server(spark):
            if not checkpoints.are_cleaned_by_spark(spark):
                log.warning(
                    "Checkpoints hold user ids, and stay in %s: set %s to true on the server.",
                    folder,
                    checkpoints.CLEANING,
                )
        elif self.config.checkpoint_dir:
            log.warning(
                "checkpoint_dir has no effect here: set spark.checkpoint.dir on the server."
            )

    @property
    def _checkpoint_root(self) -> str | None:
        spark, config = self.engine.spark, self.config
        if not checkpoints.can_set_folder(spark):
            return None
        if config.checkpoint_dir:
            return config.checkpoint_dir
        if config.output.path and not checkpoints.is_on_one_machine(spark):
            return config.output.where("_checkpoints")
        # Spark would leave them in its own folder for good, so they get a sub-folder of it.
        return checkpoints.session_folder(spark)
