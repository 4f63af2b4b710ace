"""`coldrec erase`: remove users from an output, and say what lies beyond it."""

from __future__ import annotations

from coldrec_spark.commands import terminal
from coldrec_spark.commands.context import Context
from coldrec_spark.engine import checkpoints
from coldrec_spark.output import erasure
from coldrec_spark.settings.config import Config

BEYOND_REACH = (
    "This does not reach your inputs, exports, reports and key-value stores, nor other outputs, "
    "such as those scored from this model: each of those needs an `erase` of its own. Models "
    "hold no user's id, and their counts forget the user at the next fit without their rows."
)


def erase(config: Config, user_ids: list[str]) -> None:
    context, catalog = Context.of(config), config.inputs.get("catalog")
    erased = erasure.erase(context.store, user_ids, bool(catalog and catalog.from_log))
    context.clean_checkpoints(0)
    if erased.rows:
        terminal.table(["table", "rows removed"], erased.rows.items())
    elif erased.broken_files:
        terminal.say("No readable file of any table holds such an id.")
    else:
        terminal.say("No version of any table holds such an id, so nothing has changed.")
    for path in erased.broken_files:
        terminal.say(f"Deleted {path}, which was cut short and could not be searched.")
    terminal.say(BEYOND_REACH)
    if folder := checkpoints.left_on_the_server(context.engine.spark):
        terminal.say(f"Nor does it reach the Spark Connect server's checkpoints: empty {folder}.")
