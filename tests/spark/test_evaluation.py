import pandas as pd
import yaml
from deltalake import DeltaTable
from demo_data import AS_OF, write_all
from helpers import coldrec, frame, pandas, planted_ratings

from coldrec_spark.evaluation import als, splits
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.pipeline.content import counts_of, graph_of
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.pipeline.job import Job
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.evaluation import EvaluationSettings
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.loading import load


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


def test_items_are_evaluated_against_a_truth_and_tuned(spark, tmp_path, capsys):
    write_all(tmp_path)
    talks = pd.read_csv(tmp_path / "talks.csv")
    talks.assign(title="<img src=x> " + talks.title).to_csv(tmp_path / "talks.csv", index=False)
    truth = talks[:150].merge(talks[180:], on="subject")[["item_id_x", "item_id_y"]]
    truth.set_axis(["query_id", "item_id"], axis=1).to_csv(tmp_path / "truth.csv", index=False)
    config = tmp_path / "job.yaml"
    settings = {
        "job": "items",
        "method": "cosine",
        "output": "out",
        "catalog": "talks.csv",
        "coviews": "coviews.csv",
        "fields": {"title": {"kind": "text"}, "subject": {"kind": "category"}},
        "text": {"buckets": 2**16},
        "evaluation": {"methods": ["random"], "truth": "truth.csv"},
    }
    config.write_text(yaml.safe_dump(settings))
    assert coldrec("evaluate", config, "--as-of", AS_OF) == 0
    found, page = overall(tmp_path), (tmp_path / "out" / "evaluation.html").read_text()
    assert found["recall@30"]["cosine"] == 1 and found["recall@30"]["random"] < 0.6
    assert "MARp: cosine beats the best baseline, random" in capsys.readouterr().out
    assert "&lt;img src=x&gt;" in page and "<img src=x>" not in page and "image/svg+xml" in page

    tuned = tmp_path / "elsewhere" / "tuned.yaml"
    assert coldrec("tune", config, "-o", tuned, "--as-of", AS_OF, "--set=tune.trials=2") == 0
    assert load(tuned).config.catalog == load(config).config.catalog
    assert yaml.safe_load(tuned.read_text()).keys() == {*settings, "base"}


def test_nothing_of_the_held_out_items_stays_in_the_data(spark, engine):
    catalog = pd.DataFrame(
        {"item_id": [*"abcde"], "published": [f"2024-01-0{n}" for n in range(1, 6)], "text": "x"}
    )
    events = pd.DataFrame({"user_id": [*"uuuuuvv"], "item_id": [*"abcdeae"]})
    settings = ItemSettings(fields={"text": {"kind": "text"}}, min_users=1)
    given = {"catalog": frame(spark, catalog), "events": frame(spark, events)}
    job = Job(engine, Inputs(engine, settings).data(given), settings)
    split = splits.held_out_items(job, EvaluationSettings(), 0)
    assert split.truth.values.tolist() == [["a", "e", 2], *([item, "e", 1] for item in "bcd")]
    assert set(pandas(split.job.data.frames["events"]).item_id) == {*"abcd"}

    truth = spark.createDataFrame([("e", "a")], "query_id string, item_id string")
    counted = splits.counted_of(splits.without(job, truth))
    graph = graph_of(counted, counts_of(counted))
    edges = pd.DataFrame(Edges.columns(*graph.collect())).astype(str)
    assert len(edges.query("src != dst")) == 18 and edges.query("src == 'a' and dst == 'e'").empty


def test_folds_follow_the_paper_s_protocol(spark, engine):
    domains, settings = (
        planted_ratings(0, users=60, items=10, density=1),
        CrossDomainSettings(target="films"),
    )
    given = {
        f"domains.{name}": frame(spark, rows.assign(rating=5)) for name, rows in domains.items()
    }
    job, seen = Job(engine, Inputs(engine, settings).data(given), settings), []
    for number, protocol, hidden in ((0, "paper", 8), (1, "cold", 10), (None, "cold", 10)):
        fold = splits.fold(job, EvaluationSettings(protocol=protocol, folds=2), number)
        truth = fold.truth.rename(columns={"query_id": "user_id"})
        rest = pandas(fold.job.data.frames["domains.films"])
        assert set(truth.groupby("user_id").size()) == {hidden}
        assert len(truth) + len(rest) == 600 and truth.merge(rest, on=splits.PAIR).empty
        seen += set(truth.user_id)
    assert sorted(seen) == sorted(set(domains["films"].user_id))


def test_ratings_and_lists_are_evaluated_beside_the_baselines(spark, tmp_path, monkeypatch):
    for name, value in {
        "RIDGES": (0.05,),
        "CONFIDENCES": (5.0,),
        "ITERATIONS": 3,
        "RANK": 4,
    }.items():
        monkeypatch.setattr(als, name, value)
    domains = planted_ratings(1, users=400, items=60)
    zeros = domains["films"].assign(item_id=lambda rows: "unrated" + rows.item_id, rating=0.0)
    config = write_lcca_job(
        tmp_path,
        {**domains, "films": pd.concat([domains["films"], zeros])},
        ratings={"zero_is_unrated": True},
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
    assert 0.7 < found.RMSE["item_means"] < 1.1  # with the zeros as ratings it would be under 0.7


def test_the_default_cross_domain_method_is_replayed_and_tuned(spark, tmp_path, capsys):
    """Users come to films one after another, so each replayed day has some who are new there."""
    domains = planted_ratings(3, users=200, items=30)
    arrival = pd.to_timedelta(domains["films"].user_id.str[1:].astype(int) // 4, "D")
    domains["films"]["time"] = (pd.Timestamp("2025-01-01") + arrival).astype(str)
    rivals = ["trending", "cooccurrence", "average_list"]
    config = write_lcca_job(
        tmp_path,
        domains,
        method="hybrid",
        lcca={"components": 3, "tolerance": 0.1},
        hybrid={"svd_rank": 3, "svd_passes": 3},
        evaluation={"replays": 1, "horizon_days": 10, "measure": "lists", "methods": rivals},
        tune={"trials": 1},
    )
    assert coldrec("evaluate", config) == coldrec("tune", config) == 0
    found = overall(tmp_path)
    assert "replay of 2025-02-09" in capsys.readouterr().out
    assert set(
        DeltaTable(tmp_path / "out" / "evaluation").to_pandas().query("metric == 'NDCG@10'").units
    ) == {40}
    assert found["NDCG@10"]["hybrid"] > found["NDCG@10"][["trending", "average_list"]].max()
    assert found.overlap["trending"] == 1 > found.overlap["hybrid"]
