import itertools
import math
from collections import Counter
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from demo_data import AS_OF, write_all
from helpers import by_key, frame, pandas
from pyspark.sql import functions as F
from shops import paired_subjects

from coldrec_spark import ItemRecommender
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.pipeline.items import job as steps
from coldrec_spark.pipeline.job import Job
from coldrec_spark.progress import Record, recording
from coldrec_spark.settings.items import ItemSettings

SMALL = {"text": {"buckets": 2**18}}
TEXT = {"text": {"kind": "text"}}


@pytest.fixture
def record():
    with recording(found := Record()):
        yield found


def job_for(engine, sides=None, settings=None, **given):
    own = ItemSettings(**{**SMALL, "fields": TEXT, **(settings or {})})
    given = {
        f"rules.{n}" if n in ("blocked", "exclusions") else n: rows for n, rows in given.items()
    }
    given |= {f"fields.{name}": rows for name, rows in (sides or {}).items()}
    return Job(engine, Inputs(engine, own).data(given), own)


def changed(job, **changes):
    return Job(job.engine, job.data, ItemSettings(**{**job.settings.model_dump(), **changes}))


def lists_of(job):
    counted = steps.count(job)
    return pandas(steps.apply(counted, steps.learn(counted)).lists)


@pytest.fixture(scope="module")
def by_hand(spark):
    """Five items exist, and each of their words is in two or three of them."""
    catalog = [
        ("old", "2023-01-01", "Apple apple pear"),
        ("blank", "2023-01-01", "the of"),
        ("n1", "2024-01-21", "apple"),
        ("n2", "2024-01-01", "pear plum"),
        ("n3", "2024-01-31", "plum"),
        ("later", "2024-02-01", "apple pear"),
    ]
    return job_for(
        Engine(spark),
        settings={
            "method": "paper",
            "as_of": "2024-01-31",
            "duration": {"horizon_days": 0},
            "reasons": True,
        },
        catalog=spark.createDataFrame(catalog, "item_id string, published string, text string"),
        coviews=spark.createDataFrame(
            [("old", "blank", 3)], "item_a string, item_b string, count int"
        ),
        queries=spark.createDataFrame([("old",), ("blank",), ("absent",)], "item_id string"),
    )


def test_cosine_by_hand(by_hand, record):
    """Every word has the same idf, ln(6/3), so `old` is (2, 1, 0) / √5."""
    counted = steps.count(changed(by_hand, method="cosine"))
    fitted = steps.learn(counted)
    assert fitted.model.content.idf.weights == pytest.approx([math.log(2)] * 3)
    lists = pandas(steps.apply(counted, fitted).lists)
    newest = ["n3", "n1", "n2"]
    assert by_key(lists) == {"old": ["n1", "n2", "n3"], "blank": newest, "absent": newest}
    own = lists[lists.query_id == "old"]
    assert own.score.tolist() == pytest.approx([2 / 5**0.5, 1 / 10**0.5, 0])
    assert own.origin.tolist() == ["model", "model", "fallback_newest"]
    assert [list(r) for r in own.reasons] == [
        ["shares: apple"],
        ["shares: pear"],
        ["one of the newest"],
    ]
    assert record.counts["queries_outside_catalog"] == 1


def test_the_paper_s_steps_by_hand(by_hand):
    """n2 has coexisted for 30 days and n1 for 10, which turns their order round."""
    lists = lists_of(by_hand)
    for query in ("old", "blank"):
        own = lists[lists.query_id == query]
        assert own.item_id.tolist() == ["n2", "n1", "n3"]
        assert own.score.tolist() == pytest.approx([1 / 10**0.5, 2 / 5**0.5 / 3, 0])
    assert list(lists[lists.query_id == "blank"].reasons.iloc[0]) == [
        "shares: pear",
        "text lent by neighbour old",
    ]


def test_the_other_expansion_and_the_horizon(by_hand):
    lists = lists_of(
        changed(
            by_hand,
            expansion={"mode": "blend"},
            duration={"horizon_days": 30},
            neighbors={"per_coexistence": True},
        )
    )
    own = lists[lists.query_id == "blank"]
    assert own.score.tolist() == pytest.approx([2 / 5**0.5 * 40 / 60, 1 / 10**0.5, 0])


def test_weights_side_tables_and_rules(spark, engine, record):
    rows = [
        ("q", "red", "en", "x", "y"),
        ("0042", "red", "en", "s", "y"),
        ("42", "red", "en", "s", "y"),
        ("null", "blue", "en", None, "y"),
        ("fr", "red", "fr", None, "y"),
        ("sold", "red", "en", None, "n"),
        ("blocked", "red", "en", None, "y"),
        ("seen", "red", "en", None, "y"),
        ("rest", "", "en", None, "y"),
    ]
    catalog = spark.createDataFrame(
        [*rows, rows[1]], "item_id string, text string, lang string, series string, stock string"
    )
    authors = spark.createDataFrame(
        [("q", "Ann"), ("null", "ann"), ("null", "Bo")], "item_id string, author string"
    )
    job = job_for(
        engine,
        {"author": authors},
        {
            "method": "cosine",
            "fields": {**TEXT, "author": {"kind": "category", "weight": 0.05}},
            "rules": {"eligible": "stock = 'y'", "same": "lang", "group": "series"},
        },
        catalog=catalog,
        blocked=spark.createDataFrame([("blocked",)], "item_id string"),
        exclusions=spark.createDataFrame([("q", "seen")], "query_id string, item_id string"),
    )
    lists = lists_of(job)
    assert by_key(lists)["q"] == ["0042", "null", "rest"]
    assert lists[lists.query_id == "q"].origin.tolist() == ["model", "model", "fallback_newest"]
    assert record.counts["repeated_catalog_ids"] == 1


def test_without_dates_new_means_no_co_views_and_a_term_in_every_item_is_harmless(
    spark, engine, record
):
    catalog = spark.createDataFrame(
        [(n, "same") for n in (1, 2, 3, 4)], "item_id long, text string"
    )
    events = spark.createDataFrame(
        [("u", "1"), ("u", "2"), ("v", "3"), (None, "4")], "user_id string, item_id string"
    )
    lists = lists_of(job_for(engine, catalog=catalog, events=events))
    assert by_key(lists) == {"1": ["3", "4"], "2": ["3", "4"]}
    assert set(lists.score) == {0} and set(lists.origin) == {"fallback_popular", "fallback_newest"}
    assert record.counts["events.without_user"] == 1
    assert any("built-in weights" in warning for warning in record.warnings)


def test_hybrid_scores_from_a_saved_model_and_leaves_the_session_as_it_was(spark, tmp_path):
    catalog, pairs = (frame(spark, rows) for rows in paired_subjects())
    settings_before = dict(spark.conf.getAll), spark.sparkContext.getCheckpointDir()

    fields = {**TEXT, "noise": {"kind": "vector"}}
    fitted = ItemRecommender(
        spark, fields=fields, k=5, as_of="2024-01-31", neighbors={"k": 2}, **SMALL
    ).fit(catalog, coviews=pairs)
    lists = pandas(fitted.recommend(catalog))
    assert fitted.summary["learned_from"] and len(lists) == 420 * 5
    assert (dict(spark.conf.getAll), spark.sparkContext.getCheckpointDir()) == settings_before

    fitted.save(tmp_path)
    loaded = ItemRecommender.load(spark, tmp_path, engine={"broadcast_mb": 0, "block_mb": 0.05})
    again = pandas(
        loaded.recommend(catalog.orderBy(F.desc("item_id")).repartition(3), as_of="2024-01-31")
    )
    pd.testing.assert_frame_equal(again, lists)

    # A month on: the new items have aged, one is removed, one is edited, and two are added.
    added = [
        (900, date(2024, 2, 28), "s1w0 s1w1 unseen", None),
        (901, date(2024, 2, 28), "s5w0 s5w1", None),
    ]
    edited = F.when(F.col("item_id") == 421, "s4w0 s4w1 s4w2").otherwise(F.col("text"))
    later = (
        catalog.where("item_id != 420")
        .withColumn("text", edited)
        .union(spark.createDataFrame(added, catalog.schema))
    )
    today = by_key(pandas(loaded.recommend(later, as_of="2024-03-01")))
    assert "420" not in today and {item for items in today.values() for item in items} == {
        "900",
        "901",
    }
    assert (today["432"][0], today["421"][0], today["4"][0]) == ("900", "901", "901")


def test_every_item_can_be_a_query_and_a_candidate(spark, engine, tmp_path):
    write_all(tmp_path)
    talks = pd.read_csv(tmp_path / "talks.csv")
    settings = {
        "method": "cosine",
        "scope": "all",
        "as_of": AS_OF,
        "k": 3,
        "fields": {"title": {"kind": "text"}, "subject": {"kind": "category", "weight": 4}},
    }
    lists = lists_of(
        job_for(engine, settings=settings, catalog=frame(spark, talks.drop(columns="summary")))
    )
    subjects = talks.set_index("item_id").subject
    assert len(lists) == 3 * len(talks) and not (lists.query_id == lists.item_id).any()
    assert (lists.query_id.map(subjects) == lists.item_id.map(subjects)).mean() > 0.95


def test_the_core_s_terms_and_idf_equal_spark_ml_s(spark, engine):
    texts = [
        "Red red fox",
        "机器学习 Straße",
        None,
        "the",
        "<b>fox</b> " * 3,
        *(f"w{n}x" for n in range(900)),
    ]
    rows = [(str(at), text, [f"A|{at % 3}"]) for at, text in enumerate(texts)]
    fields = {**TEXT, "tags": {"kind": "category", "separator": "|"}}
    job = job_for(
        engine,
        settings={"fields": fields, "text": {"buckets": 1024}, "method": "cosine"},
        catalog=spark.createDataFrame(rows, "item_id string, text string, tags array<string>"),
    )
    _, texts, tags = zip(*sorted(rows), strict=True)
    counted = steps.count(job)
    catalog = counted.catalog
    twin = pa.table(
        catalog.vocabulary.count({"f0": pa.array(tags), "f1": pa.array(texts)})
    ).to_pylist()
    holders = Counter()
    for ours, theirs in zip(twin, catalog.items.orderBy("item_id").collect(), strict=True):
        for column, part in itertools.product(("f0", "f1"), ("indices", "values")):
            assert ours[column][part] == theirs[column][part]
        holders.update({*ours["f0"]["indices"], *ours["f1"]["indices"]})
    expected = [math.log((len(rows) + 1) / (holders[bucket] + 1)) for bucket in range(1024)]
    assert steps.learn(counted).model.content.idf.of(np.arange(1024)) == pytest.approx(expected)
