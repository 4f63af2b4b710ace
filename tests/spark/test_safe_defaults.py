"""By default nothing leaks, the rules hold on every way out, and accidents are refused."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import coldrec, ids, published
from shops import crawled_shop

from coldrec_spark import (
    ConfigError,
    PersonalRecommender,
    Scorer,
)

CONFIG = """job: personal
output: out
k: 5
lookback_days: 60
events: events.csv
catalog: catalog.csv
fields: {title: {kind: text}}
users: users.csv
user_fields: {email: {kind: category}}
text: {buckets: 4096}
audiences: {k: 5}
rules: {eligible: "stock = 'yes'", blocked: blocked.csv, exclusions: exclusions.csv}
"""
DAY, SCORE = "--as-of=2025-06-30", "--set=mode=score"
TABLES = ("personal_recommendations", "item_audiences")


def write(folder, **tables):
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False)


@pytest.fixture(scope="module")
def first_run(spark, tmp_path_factory):
    write(folder := tmp_path_factory.mktemp("shop"), **crawled_shop())
    (folder / "job.yaml").write_text(CONFIG)
    assert coldrec("run", folder / "job.yaml", DAY) == 0
    return folder


@pytest.fixture
def folder(first_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first_run, tmp_path / "copy"))
    return Path.cwd()


def test_the_first_run_gives_nothing_away_and_nobody_steers_it(folder):
    scorer = Scorer.load("out")
    for asked in (scorer.for_user([], {"email": "u0@example.com"}), scorer.for_user(["RARE"])):
        assert asked == scorer.for_user([]) and asked[0].origin == "fallback_popular"
    warnings = published("out/runs").warnings[0]
    assert (
        "If it only identifies users" in warnings
        and "One user has" in warnings
        and "crawler" not in warnings
    )
    lists, audiences = (published(f"out/{name}") for name in TABLES)
    assert "crawler" not in {*audiences.user_id}
    assert pd.concat([lists, audiences]).merge(crawled_shop()["events"]).empty
    assert "P39" not in {*lists.item_id}  # of its two rows, one says that it is sold out


def test_the_scorer_judges_stock_dates_and_pandas_rows(folder):
    scorer, rows = (
        Scorer.load("out"),
        pd.read_csv("catalog.csv", parse_dates=["published", "expires"]),
    )

    def offered(*only, **more):
        return sorted(ids(scorer.for_user(["P1"], only=only, **more)))

    assert (offered("P21"), offered("P21", as_of="2025-06-30")) == ([], ["P21"])
    before = scorer.for_user(["P1"])
    scorer.add_items(rows.to_dict("records"))
    assert ids(scorer.for_user(["P1"])) == ids(before)
    new = {"title": "kind1", "stock": "yes"}
    scorer.add_items(
        [
            {**new, "item_id": 2.0, "expires": pd.NA},
            {**new, "item_id": "soon", "published": "2999-01-01"},
        ]
    )
    assert offered("2", "soon", "P36", "P39") == ["2"]


@pytest.mark.parametrize(
    ("change", "flags", "gate"),
    [
        ({"users": lambda rows: rows[:3]}, [DAY, SCORE], "lost-lists"),
        ({"catalog": lambda rows: rows.assign(stock="Yes")}, [DAY], "no-candidates"),
        ({"blocked": lambda rows: rows[:0]}, [DAY], "shrink"),
        ({"blocked": lambda rows: rows.map(str.lower)}, [DAY], "misspelt-ids"),
        ({}, ["--as-of=2999-01-01"], "future"),
        (
            {"events": lambda rows: rows[:50]},
            [DAY, SCORE, "--set=model=out", "--set=output=b"],
            "short-history",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_accident_is_refused(folder, capsys, change, flags, gate):
    before = published(f"out/{TABLES[0]}")
    write(folder, **{name: how(crawled_shop()[name]) for name, how in change.items()})
    assert coldrec("run", "job.yaml", *flags) == 3
    assert f"--accept {gate}" in capsys.readouterr().err and published(f"out/{TABLES[0]}").equals(
        before
    )
    assert coldrec("runs", "job.yaml") == 0


def test_check_says_that_a_fixed_as_of_ignores_the_log(folder, capsys):
    Path("job.yaml").write_text(CONFIG + "as_of: 2025-06-20\n")
    assert coldrec("check", "job.yaml") == 0
    assert "Remove that line" in capsys.readouterr().out


def test_rollback_export_and_erase(folder, capsys):
    first, tables = published(f"out/{TABLES[0]}"), crawled_shop()
    dismissed = first[first.user_id == "u4"][["user_id", "item_id"]]
    catalog = tables["catalog"].query("item_id != 'P23'")
    write(
        folder,
        catalog=catalog.assign(stock=catalog.stock.mask(catalog.item_id == "P20", "no")),
        users=tables["users"].query("user_id != 'u3'"),
        exclusions=dismissed,
    )
    forbidden = ["P20", "P21", "P23"]
    assert {*forbidden} < {*first.item_id}

    def check(rows):
        assert len(rows) > 50 and not rows.item_id.isin(forbidden).any()
        assert "u3" not in {*rows.user_id} and rows.merge(dismissed).empty

    assert coldrec("export", "job.yaml", "lists.csv", "--flat") == 0
    check(pd.read_csv("lists.csv"))
    assert coldrec("run", "job.yaml", "--as-of=2025-07-02", SCORE) == 0

    files = sorted(folder.glob("out/**/*"))
    assert coldrec("erase", "job.yaml", "nobody") == 0 and sorted(folder.glob("out/**/*")) == files
    assert coldrec("erase", "job.yaml", "u5") == 0 and "other outputs" in capsys.readouterr().out
    for file in folder.glob("out/**/part-*.parquet"):
        assert "u5" not in pd.read_parquet(file).get("user_id", pd.Series()).values

    assert coldrec("rollback", "job.yaml") == 0
    for name in TABLES:
        check(restored := published(f"out/{name}"))
        assert {*restored.run_id} == {*first.run_id} and "u5" not in {*restored.user_id}
    assert ids(Scorer.load("out").for_user(["P0"], only=[*forbidden, "P24"])) == ["P24"]

    assert coldrec("erase", "job.yaml", "u6", "u66") == 0
    assert "found for these ids: u66\n" in capsys.readouterr().err
    assert coldrec("explain", "job.yaml", "u7") == 0


def test_save_refuses_a_run_s_output(spark, folder):
    with pytest.raises(ConfigError, match="is a run's output"):
        PersonalRecommender.load(spark, "out").save("out")
