"""Runs of every job and method on generated data, each made once and on first use."""

import functools

import demo_data
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import coldrec

TALKS = {
    "catalog": "talks.csv",
    "text": {"buckets": 2**14},
    "fields": {
        "title": {"kind": "text", "weight": 4},
        "summary": {"kind": "text"},
        "subject": {"kind": "category"},
        "shape": {"kind": "vector"},
    },
}
RULES = {"blocked": "blocked.csv", "same": "language", "group": "speaker", "max_per_group": 2}
FILMS = {
    "job": "cross_domain",
    "domains": {"books": "books.csv", "films": "films.csv"},
    "target": "films",
    "catalog": "film_titles.csv",
    "source_catalogs": {"books": "book_titles.csv"},
    "predict": "pairs.csv",
    "attributes": ["studio"],
    "lcca": {"components": 6},
    "hybrid": {"svd_rank": 6},
    "rules": {"blocked": "blocked.csv", "group": "studio"},
}
CONFIGS = {
    "cosine": {**TALKS, "job": "items", "method": "cosine", "rules": RULES},
    "paper": {**TALKS, "job": "items", "method": "paper", "coviews": "coviews.csv"},
    "hybrid": {
        **TALKS,
        "job": "items",
        "events": "views.csv",
        "rules": RULES,
        "hybrid": {"warm_items": 150},
    },
    "given": {**TALKS, "job": "items", "coviews": "coviews.csv"},
    "personal": {
        **TALKS,
        "job": "personal",
        "events": "views.csv",
        "users": "viewers.csv",
        "user_fields": {"club": {"kind": "category"}},
        "audiences": {"k": 4},
        "rules": RULES,
    },
    "lcca": {**FILMS, "method": "lcca"},
    "films": FILMS,
}


def write_inputs(folder):
    demo_data.write_all(folder)
    random = np.random.default_rng(7)
    talks, viewers, films, books = (
        pd.read_csv(folder / f"{name}.csv") for name in ("talks", "viewers", "film_titles", "books")
    )
    talks.loc[0, "title"] = '=1+1 "myths", \\ and é'
    talks["language"] = random.choice(["en", "en", "fr", ""], len(talks))
    talks["speaker"] = random.integers(20, size=len(talks))
    talks["shape"] = [str(row.round(2).tolist()) for row in random.normal(size=(len(talks), 3))]
    viewers["language"] = random.choice(["en", "fr", ""], len(viewers))
    viewers.loc[len(viewers)] = ("=nobody", "", "")
    films["studio"] = random.integers(30, size=len(films))
    names = books.item_id.drop_duplicates()
    tables = {
        "talks": talks,
        "viewers": viewers,
        "film_titles": films,
        "book_titles": pd.DataFrame({"item_id": names, "title": names.str.upper()}),
        "blocked": pd.DataFrame({"item_id": ["talk-200", "film-007"]}),
        "pairs": pd.DataFrame({"user_id": books.user_id[::150], "item_id": "film-003"}),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


@pytest.fixture(scope="session")
def ran(spark, tmp_path_factory):
    """A name in CONFIGS gives a folder with `job.yaml`, inputs and `out`. Change only copies."""

    @functools.cache
    def folder_of(name):
        write_inputs(folder := tmp_path_factory.mktemp(name))
        common = {"output": "out", "as_of": "2025-06-30", "k": 6, "reasons": True}
        (folder / "job.yaml").write_text(yaml.safe_dump({**common, **CONFIGS[name]}))
        assert coldrec("run", folder / "job.yaml") == 0
        return folder

    return folder_of
