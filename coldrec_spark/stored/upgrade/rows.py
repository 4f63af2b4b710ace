"""The rows of a stored model or snapshot, in today's format."""

from __future__ import annotations

from coldrec_spark.stored.tables import Rows
from coldrec_spark.stored.upgrade import format_2, format_3


def upgrade(
    model: Rows | None,
    run_id: str,
    snapshot: Rows | None = None,
    stop_words: format_2.StopWords | None = None,
) -> Rows:
    """The snapshot if one is given, and else the model of that run."""
    asked = snapshot or model
    assert asked is not None
    if "labels" in asked.names:
        return format_2.upgraded(model, run_id, snapshot, stop_words)
    return format_3.upgraded(asked, model)
