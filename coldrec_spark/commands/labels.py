"""What each count means, for someone who does not know its key."""

from __future__ import annotations

from collections.abc import Mapping

from coldrec_spark.model.events.ratings import RatingScale

_OF_AN_INPUT = {
    "rows": "rows used",
    "bad": "bad rows, left out",
    "without_user": "rows without a user, skipped",
    "outside_period": "rows after as_of or before the look-back, skipped",
    "ignored": "rows of an ignored type, skipped",
    "total_rows": "a spreadsheet's total rows, skipped",
    "before_lookback": "rows before the look-back, which only hide their items",
    "weightless": "likes with a weight of 0, skipped",
    "repeated": "rows that repeat a user and an item, merged",
    "ids_matching_no_item": "rows whose item is not in the catalog",
    "empty": "without a value",
    "users": "users",
}
_LABELS = {
    "items": "Items in the catalog",
    "items_from_log": "Items found in the log",
    "new_items": "New items",
    "old_items": "Old items",
    "eligible_candidates": "Items that may be recommended",
    "repeated_catalog_ids": "Catalog rows that repeat an item, left out",
    "repeated_user_ids": "Rows of users that repeat a user, left out",
    "repeated_events": "Events that repeat an item for a user, merged",
    "repeated_pairs": "Rows that repeat a pair, merged",
    "weightless_pairs": "Pairs with a count of 0, skipped",
    "self_pairs": "Items paired with themselves, skipped",
    "events_outside_catalog": "Events whose item is not in the catalog",
    "pairs_outside_catalog": "Pairs with an item that is not in the catalog",
    "queries_outside_catalog": "Items asked for that are not in the catalog",
    "target_items_outside_catalog": "Items of the target that are not in the catalog",
    "coview_pairs": "Pairs of items that were used together",
    "queries": "Items that will get a list",
    "lists": "Lists",
    "rows": "Rows in all lists",
    "fallback_rows": "Rows that only fill a list up, with the newest or most popular",
    "fallback_lists": "Lists that hold nothing else",
    "exploration_rows": "Rows given to new items that few lists show",
    "pinned_rows": "Rows that are pinned",
    "control_lists": "Lists of the control group",
    "audiences": "New items with an audience",
    "audience_rows": "Rows in all audiences",
    "likes": "Likes (a user and an item that they used or rated well)",
    "warm_items": "Items with likes",
    "users": "Users in any domain",
    "source_items": "Items in the source domains",
    "target_items": "Items in the target domain",
    "shared_users": "Users in both the target and a source domain",
    "users_with_events": "Users with events",
    "users_without_events": "Listed users without events",
    "users_with_events_outside_users": "Users with events who are not listed, and get no list",
    "users_without_same_value": "Listed users without a value for rules.same",
    "users_with_unmatched_same_value": "Listed users whose value for rules.same no item has",
    "users_without_place": "Listed users without a place for rules.near",
    "items_without_place": "Items without a place for rules.near",
    "variants": "Items that are another variant of an earlier one",
    "users_without_target_rows": "Users who are new to the target domain",
    "driver_megabytes": "Megabytes that the driver will need",
    "pairs_to_score": "Scores to compute, at most",
    "rows_to_publish_at_most": "Rows to publish, at most",
}


def labelled(counts: Mapping[str, int]) -> list[tuple[str, str]]:
    return [(_label(key), f"{n:>15,}") for key, n in counts.items()]


def cause_text(key: str) -> str:
    """A count's label within a sentence that has named its input."""
    name, _, what = key.rpartition(".")
    text = _OF_AN_INPUT.get(what, what.replace("_", " ")) if name else _label(key)
    return text[0].lower() + text[1:]


def scale_text(name: str, scale: RatingScale) -> str:
    unrated = "".join(f" {value:g} means had, and not rated." for value in scale.unrated)
    return (
        f"Ratings in {name} run from {scale.lowest:g} to {scale.highest:g}, and "
        f"{scale.like_from:.3g} or more is a like.{unrated}"
    )


def _label(key: str) -> str:
    name, _, what = key.rpartition(".")
    if not name:
        return _LABELS.get(key, key.replace("_", " ").capitalize())
    if what == "empty":
        whose = "users" if name.startswith("user_fields.") else "items"
        return f"{name}: {whose} {_OF_AN_INPUT[what]}"
    return f"{name}: {cause_text(key)}"
