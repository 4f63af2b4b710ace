"""What holds for every job. test_scorer.py and test_connect.py take the same three further."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from demo_data import write_all
from helpers import by_key, coldrec, published

from coldrec_spark import Scorer
from coldrec_spark.columns import LISTS
from coldrec_spark.settings.loading import load

CONF = Path(__file__).parents[2] / "conf"
QUICK = "--set=evaluation={replays: 1, max_folds: 1, measure: lists, methods: [popularity]}"


@pytest.mark.parametrize(("job", "most"), [("items", 50), ("cross_domain", 60), ("personal", 45)])
def test_a_first_run_takes_few_spark_jobs(spark, tmp_path, job, most):
    write_all(tmp_path)
    written = yaml.safe_load(
        (CONF / f"demo_{job}.yaml").read_text().replace("../out/demo/data/", "")
    )
    plain = {k: v for k, v in written.items() if k not in ("audiences", "exploration", "shelves")}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump({**plain, "output": "out"}))
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()
    before = scheduler.numTotalJobs()
    assert coldrec("run", tmp_path / "job.yaml") == 0
    assert 10 < scheduler.numTotalJobs() - before <= most


@pytest.mark.parametrize("name", ["hybrid", "personal", "films"])
def test_score_export_rollback_evaluate_and_tune(ran, tmp_path, name):
    folder = Path(shutil.copytree(ran(name), tmp_path / "copy"))
    config = folder / "job.yaml"
    table = folder / "out" / LISTS[load(config).config.job]
    fitted, scorer = published(table), Scorer.load(folder / "out")

    k = 6 if name == "hybrid" else 3  # on how many pages an item may be is judged at the run's k
    assert coldrec("run", config, "--set=mode=score", f"--set=k={k}") == 0 and scorer.refresh()
    scored, expected = published(table), fitted[fitted["rank"] <= k].reset_index(drop=True)
    pd.testing.assert_frame_equal(scored.iloc[:, :-1], expected.iloc[:, :-1], rtol=1e-4)
    assert coldrec("export", config, folder / "lists.jsonl") == 0
    lines = map(json.loads, (folder / "lists.jsonl").read_text().splitlines())
    exported = {row[scored.columns[0]]: [item["item_id"] for item in row["items"]] for row in lines}
    assert exported == by_key(scored)

    assert coldrec("rollback", config) == 0 and scorer.refresh()
    assert published(table).equals(fitted) and scorer.run_id == fitted.run_id[0]

    assert coldrec("evaluate", config, QUICK) == 0
    found = published(folder / "out/evaluation").query("task != 'audiences' and segment == 'all'")
    (leads,) = found[found.metric.str.startswith("lead in NDCG")].low
    assert leads > 0
    assert coldrec("tune", config, QUICK, "--set=tune.trials=2") == 0
    assert load(folder / "job.tuned.yaml").config.inputs == load(config).config.inputs
