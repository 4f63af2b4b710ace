"""Small generated sites with a planted answer, for `Scorer.fit`."""

import numpy as np
import pandas as pd

from coldrec_spark import Scorer

END = pd.Timestamp("2025-06-30")
AS_OF = "2025-06-30"
FIELDS = {"title": {"kind": "text"}, "shelf": {"kind": "category"}}


def site(
    seed=0, users=400, items=240, days=120, likes=10, loyalty=0.8, tastes=6, life=20, skew=0.7
):
    """An item's taste shows in its title and shelf. `loyalty` of a user's likes are of theirs."""
    random = np.random.default_rng(seed)
    taste, age = np.arange(items) % tastes, random.uniform(0, days, items)
    catalog = pd.DataFrame(
        {
            "item_id": [f"i{n}" for n in range(items)],
            "published": (END - pd.to_timedelta(age, "D")).floor("s"),
            "title": [" ".join(f"t{t}w{w}" for w in random.choice(12, 3, False)) for t in taste],
            "shelf": [f"shelf{t}" for t in taste],
        }
    )
    user, ago = np.repeat(np.arange(users), likes), random.uniform(0, days * 0.95, users * likes)
    since = age - ago[:, None]
    pull = np.where(since > 0, np.exp(-since.clip(0) / life), 0) * random.lognormal(0, skew, items)
    pull *= np.where(taste == (user % tastes)[:, None], loyalty * (tastes - 1), 1 - loyalty)
    with np.errstate(divide="ignore"):
        item = (np.log(pull) + random.gumbel(size=pull.shape)).argmax(axis=1)
    events = pd.DataFrame(
        {
            "user_id": [f"u{n}" for n in user],
            "item_id": catalog.item_id.to_numpy()[item],
            "time": (END - pd.to_timedelta(ago, "D")).floor("s"),
        }
    )
    return catalog, events[pull.any(axis=1)].reset_index(drop=True)


def fitted(catalog, events, job="personal", **settings):
    settings = {"fields": FIELDS, "as_of": AS_OF, "k": 10, **settings}
    return Scorer.fit(job, events=events, catalog=catalog, **settings)


def lists_of(scorer, events, users=60, **asked):
    histories = list(events.groupby("user_id"))[:users]
    return {
        user: scorer.for_user(rows.drop(columns="user_id").to_dict("records"), as_of=AS_OF, **asked)
        for user, rows in histories
    }


def overlap(lists):
    """The share of a list that two lists have in common."""
    shown = pd.Series([row.item_id for own in lists for row in own]).value_counts()
    return shown @ (shown - 1) / shown.sum() / (len(lists) - 1)
