"""A run on Spark, the tables without Spark, and the Scorer all read a cell in one way."""

import json
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pytest
import yaml
from helpers import coldrec, ids, published
from spellings import MOMENTS, NUMBERS, RULED, RULES

from coldrec_spark import ConfigError, InputError, Scorer
from coldrec_spark.commands.snapshot import spark_only
from coldrec_spark.inputs.reading import read_input
from coldrec_spark.inputs.values import plain_number
from coldrec_spark.model.cells.moments import date_flag
from coldrec_spark.model.cells.numbers import number_of
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.pipeline import rules
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.pipeline.events import log_rows
from coldrec_spark.pipeline.tf_idf import with_fields
from coldrec_spark.scorer.tables import read_tables
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.settings.source import Shape

NEW_YORK = "America/New_York"


def test_the_fast_paths_agree_with_the_grammars(spark):
    texts = spark.createDataFrame(pa.table({"text": list(NUMBERS)}))
    read = texts.select("text", plain_number(texts.text).alias("number")).dropna().collect()
    assert len(read) == 5 and all(number == number_of(text) for text, number in read)

    good = {text: meant for text, meant in MOMENTS.items() if meant}
    cells = spark.createDataFrame(pa.table({"item_id": list(good), "published": list(good)}))
    shape = Shape({"item_id": "id", "published": "date"})
    found = read_input(spark, "catalog", cells, shape, zone=NEW_YORK).frame.toArrow().to_pylist()
    assert {row["item_id"]: (row["published"], row[date_flag("published")]) for row in found} == {
        text: (
            datetime.fromisoformat(at).replace(tzinfo=UTC, microsecond=250_000 * (".25" in text)),
            is_date,
        )
        for text, (at, is_date) in good.items()
    }


def test_a_run_s_rules_see_typed_values(spark, engine):
    catalog = {"catalog": spark.createDataFrame(pa.table(RULED))}

    def judged(**given):
        settings = PersonalSettings(scope="all", as_of="2025-06-30", timezone=NEW_YORK, rules=given)
        return Inputs(engine, settings).data(catalog), settings

    # DuckDB has another hash, so the last rule is one that only Spark can judge.
    data, settings = judged(
        boosts=[{"where": r, "factor": 2} for r in (*RULES, "hash(zip) < 0 OR hash(code) < 0")]
    )
    assert spark_only(data, settings) == [f"rules.boosts.{len(RULES)}"]
    bits = sorted(data.frames["catalog"].select("item_id", "_boosts").collect())
    met = ["".join(item for item, own in bits if own >> at & 1) for at in range(len(RULES))]
    assert dict(zip(RULES, met, strict=True)) == RULES
    for rule, error, message in [
        ("note > 1", InputError, "catalog .*rules.eligible needs a number in column 'note'"),
        ("stok > 1", ConfigError, "rules.eligible: A column.*`stok`"),
        (
            "1 / (reserved - 1) > 0",
            InputError,
            "fails on a row of the catalog.\n  Division by zero.$",
        ),
    ]:
        with pytest.raises(error, match=message):
            judged(eligible=rule)


def test_tables_without_spark_equal_a_run_s_reading(spark, engine):
    given = {
        "catalog": {
            "Item ID": ["a", "a", "b", "b", "c", "late", "Total"],
            "Title": ["Red  pot", "Blue pot", None, "Mug", "Cup", "Pan", None],
            "published": ["01.06.2025"] * 4 + ["13.06.2025 10:00", "01.07.2025", None],
            "expires": [None, "2026-01-01", None, None, "0", None, None],
            "price": ["1.299", "1.299", "9,50", "9,50", "7", "1", "2.615"],
            "grams": ["1,299.00", "1,299.00", None, None, "$5", "1", "9"],
            "stock": ["10", "9", "10", "10", "11", "1", "51"],
            "state": ["TX", "tx ", "TX", "CA", None, "TX", None],
            "shape": ["[1, 2]", "[1, 2]", None, None, "3 4", None, None],
        },
        "fields.tag": {"item_id": ["c", "a", "c", "x"], "tag": ["z", "y", "x", "w"]},
        "events": {
            "user_id": ["u", "u", None, "v", "v", "v"],
            "item_id": ["a", None, "a", "b", "c", "a"],
            "type": ["buy", "visit", "buy", "buy", "buy", "buy"],
            "time": ["2025-06-30 23:00:00", None, "2025-06-01", None, "2025-07-01", "2025-06-02"],
            "quantity": ["1,000.00", None, "1", "1", "1", None],
        },
        "users": {"user_id": ["u", "v"], "state": ["Tx", None]},
        "rules.blocked": {"item_id": ["b"]},
        "rules.pins": {
            "item_id": ["a", "c"],
            "rank": [1, 2],
            "until": ["2025-07-01", "2025-07-01 00:00:00"],
        },
    }
    kinds = {"title": "text", "tag": "category", "grams": "number", "shape": "vector"}
    settings = PersonalSettings(
        as_of="2025-06-30",
        timezone=NEW_YORK,
        fields={name: {"kind": kind} for name, kind in kinds.items()},
        attributes=("price",),
        event_types={"buy": 1, "visit": "ignore"},
        rules={"eligible": "stock > 9", "same": "state", "group": "title"},
    )
    tables = {name: pa.table(rows) for name, rows in given.items()}
    inputs = Inputs(engine, settings)
    run = inputs.data({name: spark.createDataFrame(rows) for name, rows in tables.items()})
    local = read_tables(settings, {name: rows.to_pandas() for name, rows in tables.items()})
    assert inputs.seen["catalog"].skipped == {"outside_period": 1, "total_rows": 1}
    assert inputs.seen["events"].skipped == dict.fromkeys(
        ("outside_period", "without_user", "without_time", "ignored"), 1
    )
    assert (
        local.log("events").to_pylist()
        == log_rows(run.frames["events"], None).toArrow().to_pylist()
    )
    assert local.pins.rows.equals(run.pins.rows)

    vocabulary = Vocabulary.of(settings.fields, 1024, [])
    items = rules.with_facts(run.frames["catalog"], settings, run.under("rules"))
    items = with_fields(engine, items, "item_id", run.under("fields"), vocabulary, 3)
    terms = [field.column for field in vocabulary.fields]
    on_spark = items.select("item_id", "_facts.*", *terms).toArrow().sort_by("item_id")
    found = local.items(vocabulary).select(on_spark.column_names)
    for name in on_spark.column_names:
        assert [cell or None for cell in found[name].to_pylist()] == [
            cell or None for cell in on_spark[name].to_pylist()
        ], name
    assert found["allowed"].to_pylist() == [False, True, True]
    assert found["listed"].to_pylist() == [[["1299"]], [["9.5"]], [["7"]]]
    assert found["match"].to_pylist() == ["tx", "\x1ecatalog", None]
    assert local.users(Vocabulary([], 0, []))["match"].to_pylist() == ["tx", None]


def test_the_scorer_reads_a_row_as_the_run_read_its_file(spark, tmp_path, monkeypatch):
    def item(name, launch="20.06.2025", stock="10", status="live", price="9,50"):
        details = {"stock": stock, "price": price}
        named = {"sku": name, "title": f"tea {name}", "launch": launch, "state": "TX"}
        return {**named, "details": details, "status": status, "market": "europe"}

    def order(user, *items, kind=True):
        lines = [{"sku": name} for name in items]
        return {"user_id": user, "lines": lines, "liked": kind, "time": "2025-06-30 22:00:00"}

    catalog = [item("old", "13.01.2019"), item("new"), item("dear", price="1.299")]
    catalog += [item("scarce", stock="9"), item("draft", status="preproduction")]
    events = [order("u", "old"), order("v", "old", "new", kind=False), order("u", kind="visit")]
    for name, rows in (("catalog-prod", catalog), ("events", events)):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pd.DataFrame({"user_id": ["u"], "state": "tx"}).to_csv(tmp_path / "users.csv", index=False)
    config = {
        "job": "personal",
        "output": "out",
        "as_of": "2025-06-30",
        "timezone": NEW_YORK,
        "catalog": {
            "path": "catalog-${STAGE}.jsonl",
            "columns": {"item_id": "sku", "published": "launch", "price": "details.price"},
        },
        "events": {
            "path": "events.jsonl",
            "columns": {"item_id": "lines.sku", "type": "liked", "quantity": None},
        },
        "event_types": {True: 1, False: "dislike", "visit": "ignore"},
        "users": "users.csv",
        "fields": {"title": {"kind": "text"}},
        "attributes": ["price"],
        "rules": {
            "eligible": "details.stock > 9 AND status != 'preproduction' AND market = '${MARKET}'",
            "same": "state",
        },
    }
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("STAGE", "prod")
    monkeypatch.setenv("MARKET", "europe")
    assert coldrec("run", tmp_path / "job.yaml") == 0
    assert {*published(tmp_path / "out/personal_recommendations").item_id} == {"new", "dear"}

    scorer = Scorer.load(tmp_path / "out")
    copies = [{**row, "sku": f"{row['sku']}2"} for row in catalog]
    monkeypatch.delenv("STAGE")
    with (
        monkeypatch.context() as elsewhere,
        pytest.raises(InputError, match="MARKET}, which is not"),
    ):
        elsewhere.delenv("MARKET")
        scorer.add_items(copies)
    scorer.add_items([*copies, item("typed", datetime(2025, 6, 20), stock=10, price=1.299)])

    def served(history=("old",), state="Tx", **more):
        return {*ids(scorer.for_user(history, {"state": state}, as_of="2025-06-30", **more))}

    assert served() == {"new", "dear", "new2", "dear2", "typed"}
    assert served(where={"price": 9.5}) == {"new", "new2"}
    assert served(where={"price": {"min": 1000}}) == {"dear", "dear2"}
    assert scorer.for_user([], where={"price": [9.5, 3]}).unknown_values == {"price": [3]}
    assert served([{"item_id": "old", "quantity": "a few"}]) == served()
    assert served(events) == {"dear", "new2", "dear2", "typed"}
    for call, message in [
        (lambda: served(state=["TX", "CA"]), "'state' must be one value"),
        (lambda: served([{"item_id": "new", "event_type": "false"}]), "no 'type'"),
        (lambda: served([{"item_id": "new", "timestamp": 1e9}]), "no 'time'"),
        (lambda: served([{"item_id": "new", "weight": 10**400}]), "'weight' is not a finite"),
        (lambda: scorer.add_items([item("odd", stock="lots")]), "number in column 'details.stock'"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
