"""`coldrec erase`: remove users from an output, and say what lies beyond it."""

from __future__ import annotations

from coldrec_spark.commands.context import Context
from coldrec_spark.output import erasure
from coldrec_spark.settings.config import Config

BEYOND_REACH = (
    "This does not reach your inputs, exports, reports and key-value stores, nor other outputs, "
    "such as those scored from this model: each of those needs an `erase` of its own. Models "
    "hold no user's id, and their counts forget the user at the next fit without their rows."
)


def erase(config: Config, user_ids: list[str]) -> dict[str, int]:
    context = Context.of(config)
    removed = erasure.erase(context.store, user_ids)
    context.clean_checkpoints(0)
    return removed
