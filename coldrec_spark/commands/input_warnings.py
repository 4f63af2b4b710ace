"""What looks wrong with a job's inputs, why, and the setting that mends it.

`check` and `run` both ask here, with the counts that their stages have gathered.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from coldrec_spark.commands.labels import cause_text
from coldrec_spark.learning.given_pairs import SKIPPED
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.settings.config import Config
from coldrec_spark.settings.moments import moment_of, moment_text

MOST = 0.5
# A wrong guess at one type's meaning can cost a log all of its purchases, and fewer than half of
# its rows.
MANY_IGNORED = 1 / 3
_LOST_AFTER_READING = ("before_lookback", "weightless", "repeated")
_LOST_BY_INPUT = {
    "catalog": ("repeated_catalog_ids",),
    "users": ("repeated_user_ids",),
    "coviews": ("repeated_pairs", *SKIPPED),
}
_AS_WRITTEN = "Ids are compared as written, so 42, 042 and 42.0 are three ids."
Counts = Mapping[str, int]
Scales = Mapping[str, RatingScale]


def of_run(config: Config, inputs: Inputs, counts: Counts, scales: Scales) -> list[str]:
    rows = {name: seen.rows for name, seen in inputs.seen.items()}
    return [
        *_lost_rows(rows, counts),
        *_unmatched_ids(rows, counts, inputs),
        *_candidates(config, inputs, counts),
        *_behaviour(rows, counts),
        *_zeros(config, scales),
    ]


def of_check(config: Config, inputs: Inputs, counts: Counts, scales: Scales) -> list[str]:
    """Also what may well be meant, and so would be noise in every night's run."""
    return [
        *of_run(config, inputs, counts, scales),
        *_mostly_unused(inputs, counts),
        *_users_without_lists(counts),
        *_same_values(config, counts),
        *_places(config, counts),
    ]


def _lost_rows(rows: Counts, counts: Counts) -> Iterator[str]:
    repeats = counts.get("repeated_catalog_ids", 0)
    if repeats > MOST * rows.get("catalog", 0):
        yield (
            f"{_part(repeats, rows['catalog'])} of the catalog's rows repeat an item_id, and only "
            "one row of each item is used. That is right for a product's variants. If the file is "
            "a log, set `from_log: true` on `catalog`; if the id is wrong, name another in "
            "`catalog.columns.item_id`."
        )
    repeats = counts.get("repeated_user_ids", 0)
    if repeats > MOST * rows.get("users", 0):
        yield (
            f"{_part(repeats, rows['users'])} of the rows of `users` repeat a user_id, and only "
            "one row of each user is used. To use all rows of a table, make it the `source` of a "
            "field in `user_fields`."
        )
    for name, used in rows.items():
        if (lost := counts.get(f"{name}.without_user", 0)) > used:
            yield (
                f"{_part(lost, lost + used)} of the rows of {name} have no user, and are skipped. "
                f"A visitor's or a session's id may be fuller: name it in `{name}.columns.user_id`."
            )


def _mostly_unused(inputs: Inputs, counts: Counts) -> Iterator[str]:
    """Causes add up, so an input may lose half of its rows though no single cause takes many."""
    for name, seen in inputs.seen.items():
        read = seen.rows + sum(seen.skipped.values())
        keys = [f"{name}.{why}" for why in (*seen.skipped, *_LOST_AFTER_READING)]
        keys += _LOST_BY_INPUT.get(name, ())
        causes = {key: counts[key] for key in keys if counts.get(key)}
        lost, ignored = min(sum(causes.values()), read), causes.get(f"{name}.ignored", 0)
        is_told = causes.get(f"{name}.without_user", 0) > seen.rows or any(
            causes.get(key, 0) > MOST * seen.rows
            for key in ("repeated_catalog_ids", "repeated_user_ids")
        )
        if lost and (lost >= MOST * read or ignored >= MANY_IGNORED * read) and not is_told:
            listed = "; ".join(f"{cause_text(key)} ({rows:,})" for key, rows in causes.items())
            hint = " If an ignored type shows liking, give it a weight." if ignored else ""
            yield (
                f"{_part(lost, read)} of the rows of {name} are left out or merged: {listed}. Make "
                f"sure that this is meant.{hint}"
            )


def _users_without_lists(counts: Counts) -> Iterator[str]:
    outside = counts.get("users_with_events_outside_users", 0)
    active = counts.get("users_with_events", 0)
    if MOST * active <= outside < active:
        yield (
            f"{_part(outside, active)} of the users with events are not in `users`, and get no "
            "list. If they should, add them to it."
        )


def _same_values(config: Config, counts: Counts) -> Iterator[str]:
    column = config.rules.same
    if blank := counts.get("users_without_same_value"):
        yield (
            f"{blank:,} of the listed users have no '{column}', so `rules.same` does not restrict "
            "their lists."
        )
    if unmatched := counts.get("users_with_unmatched_same_value"):
        yield (
            f"{unmatched:,} of the listed users have a '{column}' that no item that may be "
            "recommended has, so `rules.same` leaves their lists empty. See that `users` and "
            "`catalog` write its values alike."
        )


def _places(config: Config, counts: Counts) -> Iterator[str]:
    if (near := config.rules.near) is None:
        return
    lack = "have no place, since they lack '{}' or '{}'".format(*near.columns)
    if users := counts.get("users_without_place"):
        yield (
            f"{users:,} of the listed users {lack}, so `rules.near` does not restrict their lists."
        )
    if items := counts.get("items_without_place"):
        fate = "offers them everywhere"
        if not near.keep_unplaced:
            fate = "keeps them out of every list that has a place, unless `keep_unplaced` is true"
        pages = " Their own pages are not restricted." if config.job == "items" else ""
        yield f"{items:,} of the items {lack}, so `rules.near` {fate}.{pages}"


def _unmatched_ids(rows: Counts, counts: Counts, inputs: Inputs) -> Iterator[str]:
    outside = {
        "events": counts.get("events_outside_catalog", 0),
        "coviews": counts.get("pairs_outside_catalog", 0),
        "queries": counts.get("queries_outside_catalog", 0),
        **{
            name: counts.get(f"{name}.ids_matching_no_item", 0)
            for name in rows
            if name.startswith("fields.")
        },
    }
    for name, count in outside.items():
        if count > MOST * rows.get(name, count):
            source = f"{name}.source" if name.startswith("fields.") else name
            yield (
                f"{_part(count, rows[name])} of the rows of {name} name an item that is not in the "
                f"catalog. Check that `{source}.columns` and `catalog.columns` name the same kind "
                f"of id. {_AS_WRITTEN}"
            )
    if counts.get("users_with_events_outside_users", 0) == counts.get("users_with_events", 0) > 0:
        yield f"No listed user has an event. Check `users.columns.user_id`. {_AS_WRITTEN}"
    unknown = counts.get("users_without_events", 0)
    if "events" not in rows and unknown > MOST * rows.get("users", unknown):
        yield (
            f"{_part(unknown, rows['users'])} of `users` are in no domain, so they get the same "
            f"popular items. Check `users.columns.user_id`. {_AS_WRITTEN}"
        )


def _candidates(config: Config, inputs: Inputs, counts: Counts) -> Iterator[str]:
    items, new = counts.get("items"), counts.get("new_items")
    recommends_new = getattr(config, "scope", "all") != "all"
    if recommends_new and new == 0:
        catalog = inputs.seen.get("catalog")
        if catalog and catalog.latest is not None:
            newest = moment_of(catalog.latest).date()
            as_of = moment_text(config.moment, config.timezone)
            why = f"The run is as of {as_of}, and the catalog's last date is {newest}"
            remedy = "Give --as-of, widen `new_within_days`"
        else:
            why, remedy = "Without dates, only an unused item is new", "Name a `published` column"
        yield f"No item is new, so none can be recommended. {why}. {remedy}, or set `scope: all`."
    elif (
        config.job == "items"
        and recommends_new
        and new
        and new == items
        and counts.get("coview_pairs")
    ):
        yield (
            "Every item is new, so no old item is there to get a list. Shorten `new_within_days`, "
            "move `new_since`, or set `scope: all`."
        )


def _behaviour(rows: Counts, counts: Counts) -> Iterator[str]:
    if "events" in rows and counts.get("coview_pairs") == 0:
        yield (
            "No two items that `min_users` people have were used together, so the lists rest on "
            "the fields alone. If the log is not that small, check `events.columns`: user_id "
            "must repeat from row to row."
        )


def _zeros(config: Config, scales: Scales) -> Iterator[str]:
    if config.ratings.unrated is not None or config.ratings.zero_is_unrated:
        return
    for name, scale in scales.items():
        if 0 in scale.unrated:
            yield (
                f"In {name}, 0 is far more common than the low ratings, so it is read as had, and "
                "not rated. Set `ratings.zero_is_unrated: true` to say so, or `false` if it is a "
                "rating."
            )


def _part(count: int, whole: int) -> str:
    return f"{count:,} ({count / whole:.0%})"
