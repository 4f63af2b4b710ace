import pandas as pd
import yaml
from deltalake import DeltaTable
from demo_data import AS_OF, write_all
from helpers import coldrec, frame, pandas, planted_ratings

from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.loading import load
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.cross_domain.data import CrossDomainData
from coldrec_spark.evaluation import baselines, folds, items
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.metrics import Estimate
from coldrec_spark.evaluation.settings import EvaluationSettings


def overall(folder):
    rows = DeltaTable(folder / "out" / "evaluation").to_pandas().query("segment == 'all'")
    return rows.pivot(index="method", columns="metric", values="value")


def write_lcca_job(folder, domains, **settings):
    for name, rows in domains.items():
        rows.to_parquet(folder / f"{name}.parquet")
    job = {
        "job": "cross_domain",
        "method": "lcca",
        "output": "out",
        "target": "films",
        "domains": {name: f"{name}.parquet" for name in domains},
    }
    config = folder / "job.yaml"
    config.write_text(yaml.safe_dump(job | settings))
    return config


def test_items_are_evaluated_and_tuned(spark, tmp_path, capsys):
    write_all(tmp_path)
    talks = pd.read_csv(tmp_path / "talks.csv")
    talks.assign(title="<img src=x> " + talks.title).to_csv(tmp_path / "talks.csv", index=False)
    config = tmp_path / "job.yaml"
    settings = {
        "job": "items",
        "method": "cosine",
        "output": "out",
        "as_of": AS_OF,
        "catalog": "talks.csv",
        "coviews": "coviews.csv",
        "fields": {"title": {"kind": "text"}, "subject": {"kind": "category"}},
        "text": {"buckets": 2**16},
        "evaluation": {"methods": ["random"]},
        "tune": {"trials": 2},
    }
    config.write_text(yaml.safe_dump(settings))
    assert coldrec("evaluate", config) == 0
    found, page = overall(tmp_path), (tmp_path / "out" / "evaluation.html").read_text()
    assert found.MARp["cosine"] > found.MARp["random"] + 0.1
    assert "MARp: cosine beats the best baseline, random" in capsys.readouterr().out
    assert (
        "&lt;img src=x&gt;" in page and "<img src=x>" not in page and "data:image/svg+xml" in page
    )

    assert coldrec("tune", config, "-o", tmp_path / "elsewhere" / "tuned.yaml") == 0
    assert load(tmp_path / "elsewhere" / "tuned.yaml").config.catalog == load(config).config.catalog
    assert capsys.readouterr().err.count("INFO terms:") == 1  # the second trial reused them


def test_nothing_of_the_held_out_items_stays_in_the_data(spark, engine):
    catalog = pd.DataFrame(
        {"item_id": [*"abcde"], "published": [f"2024-01-0{n}" for n in range(1, 6)], "text": "x"}
    )
    events = pd.DataFrame({"user_id": [*"uuuuuvv"], "item_id": [*"abcdeae"]})
    settings = ItemSettings(fields={"text": {"kind": "text"}})
    data = Inputs(engine, settings.as_of).item_data(
        settings, {"catalog": frame(spark, catalog), "events": frame(spark, events)}, {}
    )
    split = items.hold_out(engine, data, settings, EvaluationSettings())
    assert sorted(split.truth.collect()) == [
        ("a", "e", 2),
        ("b", "e", 1),
        ("c", "e", 1),
        ("d", "e", 1),
    ]
    assert set(pandas(split.data.events).item_id) == {*"abcd"}


def test_folds_follow_the_paper_s_protocol(spark):
    domains = planted_ratings(0, users=60, items=10, density=1)
    data = CrossDomainData({name: frame(spark, rows) for name, rows in domains.items()})
    seen = []
    for number, protocol, hidden in ((0, "paper", 8), (1, "cold", 10)):
        fold = folds.test_fold(
            data, "films", EvaluationSettings(protocol=protocol, folds=2), number, 0
        )
        truth, rest = pandas(fold.truth), pandas(fold.data.domains["films"])
        assert set(truth.groupby("user_id").size()) == {hidden}
        assert len(truth) + len(rest) == 600 and truth.merge(rest, on=folds.PAIR).empty
        seen += set(truth.user_id)
    tuning = pandas(folds.validation_fold(data, "films", EvaluationSettings(), 0).truth)
    assert sorted([*seen, *set(tuning.user_id)]) == sorted(set(domains["films"].user_id))


def test_ratings_and_lists_are_evaluated_beside_the_baselines(spark, tmp_path, monkeypatch):
    for name, value in {
        "RIDGES": (0.05,),
        "CONFIDENCES": (5.0,),
        "ITERATIONS": 3,
        "RANK": 4,
    }.items():
        monkeypatch.setattr(baselines, name, value)
    config = write_lcca_job(
        tmp_path,
        planted_ratings(1, users=400, items=60),
        lcca={"components": 4},
        evaluation={
            "protocol": "cold",
            "max_folds": 1,
            "sampled_items": 99,
            "methods": ["item_means", "popularity", "cd_svd"],
        },
    )
    assert coldrec("evaluate", config) == 0
    found = overall(tmp_path)
    for method in ("lcca", "cd_svd"):
        assert found.RMSE[method] < 0.8 * found.RMSE["item_means"]
    assert found["NDCG@10"]["lcca"] > found["NDCG@10"]["popularity"]


def test_a_winning_baseline_is_said_plainly():
    found = Findings("a to b", "", "hybrid")
    found.estimates = {
        name: [Estimate("RMSE", "all", x, x, x, 9)] for name, x in (("hybrid", 2.0), ("mean", 1.0))
    }
    assert found.verdicts() == [
        "RMSE: A BASELINE WINS. hybrid loses to mean (2.0000 against 1.0000)."
    ]
