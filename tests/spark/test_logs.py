"""From a raw export to a job's data, and what `check` says on the way."""

from datetime import UTC, datetime

import pandas as pd
from helpers import coldrec

from coldrec_spark.commands.context import Context
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.model.events.fold import Meaning, histories
from coldrec_spark.pipeline.content import counts_of, graph_of
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.pipeline.items import job as item_steps
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.loading import load
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.settings.source import Source

HEADER = "InvoiceNo,StockCode,Description,Quantity,CustomerID,InvoiceDate\n"
DAYS = {
    "2024-01-05": ["1,A1,Red hat,1,u", "1,B2,Oak tray,1,u", "2,A1,Red hat,1,", "2,B2,Oak tray,1,"],
    "2024-03-01": ["3,B2,Oak tray,1,u", "4,C3,,1,", "5,C3,,1,u", "C6,D4,Tin tray,-1,u"],
    "2024-03-09": ["7,C3,Blue hat,2,", "7,A1,Red hat,1,", "8,D4,Tin tray,1,v", "9,D4,Tin tray,1,v"],
}
DAYS["2024-03-01"] += [*["3,A1,Red hat,1,u"] * 9, "3,A1,Damaged,1,u"]


def test_a_sales_log_is_enough(spark, tmp_path):
    (tmp_path / "sales").mkdir()
    for day, lines in DAYS.items():
        text = "".join(f"{line},{day} 09:00:00\n" for line in lines)
        (tmp_path / "sales" / f"{day}.csv").write_text(HEADER + text)
    path = tmp_path / "shop.yaml"
    assert coldrec("init", tmp_path / "sales", "-o", path) == 0

    context = Context.of(load(path, overrides=["min_users=1"]).config)
    job = context.job(context.inputs())
    catalog = job.data.frames["catalog"].select("item_id", "description", "published")
    catalog = catalog.sort("item_id").toArrow()
    firsts = [datetime(2024, *day, 9, tzinfo=UTC) for day in ((1, 5), (1, 5), (3, 1), (3, 1))]
    assert catalog.to_pydict() == {
        "item_id": ["A1", "B2", "C3", "D4"],
        "description": ["Red hat", "Oak tray", "Blue hat", "Tin tray"],
        "published": firsts,
    }
    # The item job pairs by basket, and so uses the rows without a customer too.
    counted = item_steps.count(job)
    graph = graph_of(counted, counts_of(counted))
    edges = pd.DataFrame(Edges.columns(*graph.collect())).astype({"src": str, "dst": str})
    assert edges.query("src < dst").values.tolist() == [["A1", "B2", 2], ["A1", "C3", 1]]


def test_a_filled_row_beats_its_blank_variants(engine, tmp_path):
    lines = (f"{n},{f'Lamp {n}' * (size == 3)},{size}\n" for n in range(5) for size in range(6))
    (tmp_path / "products.csv").write_text("item_id,text,size\n" + "".join(lines))
    source = Source(path=str(tmp_path / "products.csv"))
    settings = ItemSettings(fields={"text": {"kind": "text"}})
    catalog = Inputs(engine, settings).data({"catalog": source}).frames["catalog"]
    assert sorted(row.text for row in catalog.collect()) == [f"Lamp {n}" for n in range(5)]


def test_check_ends_with_a_judgement(spark, tmp_path, capsys):
    (tmp_path / "c.csv").write_text("item_id,published,text\n" + "1,2020-01-31,red hat\n" * 3)
    (tmp_path / "e.csv").write_text("user_id,item_id,Timestamp\nu,1.0,2020-02-01\n")
    (tmp_path / "job.yaml").write_text(
        "{job: items, output: out, catalog: c.csv, events: e.csv, fields: {text: {kind: text}}}"
    )
    assert coldrec("check", tmp_path / "job.yaml", "--set=text.buckets=4096") == 0
    table, _, verdict = capsys.readouterr().out.partition("Look at this")
    assert "Catalog rows that repeat an item" in table
    for part in (
        "`columns: {time: timestamp}`",
        "2 (67%) of the catalog's rows repeat",
        "1 (100%) of the rows of events name an item that is not in the catalog",
        "the catalog's last date is 2020-01-31",
    ):
        assert part in verdict


def test_check_adds_up_what_an_input_loses_and_judges_the_same_rule(spark, tmp_path, capsys):
    """No cause takes half of the log, and together they do."""
    events = [f"u{n},hat,buy,2024-03-01,1,{n % 4 + 2 if n % 4 else 0}" for n in range(48)]
    events += [f"u{n},hat,buy,2024-03-02,1,0" for n in range(12)]
    events += [f"u{n},cap,buy,2020-03-01,1," for n in range(13)]
    events += [f"u{n},cap,buy,2024-03-01,0," for n in range(14)]
    events += [f"u{n},cap,buy,2025-03-01,1," for n in range(15)]
    files = {
        "e.csv": ["user_id,item_id,type,time,weight,rating", *events],
        "c.csv": ["item_id,text,state", "hat,red hat,TX", "cap,red cap,TX"],
        "u.csv": ["user_id,state", *["u1,TX", "u2,", "u3,Texas", "u4,Texas"] * 3],
        "job.yaml": [
            "{job: personal, output: out, as_of: 2024-03-02, lookback_days: 30, scope: all,",
            "catalog: c.csv, events: e.csv, users: u.csv, fields: {text: {kind: text}},",
            "event_types: {buy: 5}, rules: {same: state}}",
        ],
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    assert coldrec("check", tmp_path / "job.yaml", "--set=text.buckets=4096") == 0
    verdict = " ".join(capsys.readouterr().out.partition("Look at this")[2].split())
    for part in (
        "54 (53%) of the rows of events are left out or merged",
        *("merged (12)", "hide their items (13)", "weight of 0, skipped (14)", "skipped (15)"),
        "8 (67%) of the rows of `users` repeat a user_id",
        "44 (92%) of the users with events are not in `users`",
        "1 of the listed users have no 'state'",
        "2 of the listed users have a 'state' that no item",
        "`ratings.zero_is_unrated: true`",
    ):
        assert part in verdict


def test_returns_and_undos_from_a_file(engine, tmp_path):
    lines = [
        "user_id,item_id,type,quantity",
        *['u,nails,buy,"1,000"', "u,nails,back,2", "u,saw,buy,1", "u,saw,buy,-1"],
        *["u,axe,cart,", "u,axe,uncart,", ",,ping,"],
    ]
    (tmp_path / "e.csv").write_text("\n".join(lines))
    types = {"buy": 5, "back": "undo", "cart": 3, "uncart": {"undo": ["cart"]}, "ping": "ignore"}
    settings = PersonalSettings(scope="all", event_types=types)
    log = Inputs(engine, settings).data({"events": Source(path=str(tmp_path / "e.csv"))})
    found = histories(log.frames["events"].toArrow(), Meaning(settings, {}))
    items = found.items.take(found.item).to_pylist()
    assert dict(zip(items, zip(found.strength, found.hides, strict=True), strict=True)) == {
        "nails": (5, True),
        "saw": (0, True),
        "axe": (0, False),
    }
