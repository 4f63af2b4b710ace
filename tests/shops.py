"""Generated shops that tests with and without Spark share."""

from datetime import date

import numpy as np
import pandas as pd


def crawled_shop():
    """Items from P20 on are new. Only u0 has RARE, and a crawler has nearly everything."""
    random, numbers = np.random.default_rng(0), np.arange(40)
    catalog = pd.DataFrame(
        {"item_id": [f"P{n}" for n in numbers], "title": [f"kind{n % 4} own{n}" for n in numbers]}
    )
    catalog["published"] = np.where(numbers < 20, "2025-01-01", "2025-06-10")
    catalog["expires"], catalog["stock"] = np.where(numbers == 21, "2025-07-01", ""), "yes"
    catalog.loc[40] = (*catalog.loc[39][:-1], "no")
    events = [
        (f"u{user}", f"P{n}", f"2025-06-{random.integers(10, 31)}")
        for user in range(60)
        for n in random.choice(numbers[user % 4 :: 4], 4, replace=False)
    ]
    events += [("u0", "RARE", "2025-06-20"), ("u1", "P25", "2025-02-01")]
    events += [("crawler", f"P{n}", "2025-06-29") for n in range(30)] * 20
    events += [("crawler", f"gone{n}", "2025-06-29") for n in range(300)]
    events = pd.DataFrame(events, columns=["user_id", "item_id", "time"])
    users = (
        events[["user_id"]]
        .drop_duplicates()
        .assign(email=lambda rows: rows.user_id + "@example.com")
    )
    return {
        "catalog": catalog,
        "events": events,
        "users": users,
        "blocked": pd.DataFrame({"item_id": ["P36", "P37", "P38"]}),
        "exclusions": pd.DataFrame({"user_id": ["u2"], "item_id": ["P22"]}),
    }


def paired_subjects():
    """Subject 2n is co-viewed with subject 2n + 1, with which it shares no word."""
    random, ids = np.random.default_rng(0), np.arange(480)
    subject = ids % 12
    catalog = pd.DataFrame(
        {
            "item_id": ids,
            "published": [date(2024, 1, 20) if n >= 420 else date(2020, 1, 1) for n in ids],
            "text": [" ".join(f"s{s}w{w}" for w in random.choice(8, 4)) for s in subject],
            "noise": list(random.standard_normal((len(ids), 4))),
        }
    )
    pairs = [
        (a, b, 1 + (a + b) % 3) for a in ids[:420] for b in ids[:a] if subject[a] ^ 1 == subject[b]
    ]
    return catalog, pd.DataFrame(pairs, columns=["item_a", "item_b", "count"])
