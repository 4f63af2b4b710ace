"""The default item job in a generated shop, through the real commands."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import coldrec, published

DAYS, SHELVES = 90, 8
CONFIG = """job: items
output: out
as_of: 2025-03-31
k: 10
catalog: catalog.csv
events: sales.csv
fields: {title: {kind: text}}
text: {buckets: 65536}
evaluation: {replays: 1, horizon_days: 15}
tune: {trials: 1}
"""


@pytest.fixture
def config(tmp_path):
    """Baskets keep to one shelf, and most hold the best seller. Titles name a shelf, in half of
    the new items the wrong one. `copy` has the best seller's title, and sells nothing.
    """
    random, start, ids = np.random.default_rng(0), np.datetime64("2025-01-01"), np.arange(240)
    born = np.where(ids < 120, -99, (ids - 120) * DAYS // 120)
    named = np.where((ids >= 120) & (ids // SHELVES % 2 == 1), ids + 1, ids) % SHELVES
    catalog = [(f"i{n}", start + born[n], f"shelf{named[n]} kind{n % 24} own{n}") for n in ids]
    catalog += [("best", start - 99, "paper bag"), ("copy", start + DAYS - 2, "paper bag")]
    appeal, sales = random.lognormal(0, 1, len(ids)), []
    for basket in range(30 * DAYS):
        day = basket // 30
        chances = appeal * (born <= day) * (ids % SHELVES == basket % SHELVES)
        chosen = [f"i{n}" for n in random.choice(ids, 3, False, chances / chances.sum())]
        sales += [(basket, item, start + day) for item in [*chosen, *["best"] * (basket % 5 > 0)]]
    for name, rows, header in (
        ("catalog", catalog, ["item_id", "published", "title"]),
        ("sales", sales, ["user_id", "item_id", "time"]),
    ):
        pd.DataFrame(rows, columns=header).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "job.yaml").write_text(CONFIG)
    return tmp_path / "job.yaml"


def test_new_items_warm_up_from_today_s_events(spark, config, tmp_path, capsys):
    def lists():
        return published(tmp_path / "out" / "item_recommendations").query("query_id != 'best'")

    assert coldrec("run", config, "--summary", tmp_path / "summary.json") == 0
    assert json.loads((tmp_path / "summary.json").read_text())["model"]["learned_from"]
    firsts = lists().query("rank == 1")
    assert (firsts.item_id == "copy").mean() < 0.05
    shelves = firsts.query("item_id != 'copy'")[["query_id", "item_id"]].map(
        lambda item: int(item[1:]) % SHELVES
    )
    assert (shelves.query_id == shelves.item_id).mean() > 0.9

    # The next day `copy` sells with one item, and scoring sees it. Nothing else is in stock.
    with (tmp_path / "sales.csv").open("a") as sales:
        sales.writelines(
            f"late{n},{item},2025-04-01\n" for n in range(60) for item in ("i0", "copy")
        )
    (tmp_path / "stock.csv").write_text("item_id\ncopy\ni239\ni238\n")
    today = ["--as-of=2025-04-01", "--set=mode=score", "--set=rules.eligible_items=stock.csv"]
    assert coldrec("run", config, *today, "--set=popularity=1", "--set=lookback_days=60") == 0
    assert "The item 'copy' (paper bag) is first in" in capsys.readouterr().err
    pages = lists().query("item_id == 'copy'").set_index("query_id")
    shares_users = pages.reasons.map(lambda reasons: "viewed by the same people" in reasons)
    assert pages.index[shares_users].tolist() == ["i0"] and pages.score["i0"] > pages.score["i1"]
    assert set(lists().item_id) == {"copy", "i239", "i238"}
    (tmp_path / "stock.csv").write_text("item_id\n")
    assert coldrec("run", config, *today, "--set=lookback_days=60") == 3
    assert len(lists()) > 0


def test_the_default_method_is_tuned_on_a_replayed_day(spark, config, tmp_path, capsys):
    assert coldrec("tune", config) == 0
    # The day that `evaluate` tests is 2025-03-16, on which this one's truth ends.
    assert re.findall(r"replaying (\S+)", capsys.readouterr().err) == ["2025-03-01"]
    assert float(re.search(r"(\S+) before", (tmp_path / "job.tuned.yaml").read_text())[1]) > 0.5
