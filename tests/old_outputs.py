"""The outputs that scripts/release_fixtures.py kept, and what today's code may make of them."""

from pathlib import Path

import pandas as pd
from helpers import histories_of, lists_from

from coldrec_spark import Scorer

RELEASES = Path(__file__).parent / "releases"


def answers(folder, job, lists, as_of="2025-06-30"):
    """The Scorer's lists, for those who have one in `lists`."""
    scorer, key = Scorer.load(folder / job), lists.columns[0]

    def read(name):
        return pd.read_csv(folder / f"{name}.csv")

    if job == "items":
        rows = {row["item_id"]: row for row in read("catalog").to_dict("records")}
        found = {item: scorer.for_item(rows[item], as_of=as_of) for item in lists[key].unique()}
    elif job == "personal":
        events, users = histories_of(read("events")), read("users").to_dict("records")
        found = {
            row["user_id"]: scorer.for_user(events[row["user_id"]], row, as_of=as_of)
            for row in users
        }
    else:
        books, films = histories_of(read("books")), histories_of(read("films"))
        found = {
            user: scorer.for_user({"books": books[user], "films": films[user]}, as_of=as_of)
            for user in lists[key].unique()
        }
    return lists_from(found, key)


def on_taste(lists):
    """In the fixtures, a number's remainder by four is its taste."""
    keys, items = (column.str[1:].astype(int) % 4 for column in (lists.iloc[:, 0], lists.item_id))
    return (keys == items)[lists["rank"] == 1].mean()


def assert_alike(now, then, release, job):
    """An old `hybrid` of the two other jobs gets today's score, with the built-in weights."""
    pair = [then.columns[0], "item_id"]
    if (release, job) == (3, "cross_domain"):
        columns = [*pair, "rank", "score", "origin"]
        pd.testing.assert_frame_equal(now[columns], then[columns], rtol=1e-4, check_dtype=False)
    assert len(then.merge(now, on=pair)) > (0.8 if job == "cross_domain" else 0.5) * len(then)
