"""Runs in processes of their own: from cron, and on a cluster."""

import fcntl
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import cluster
import yaml
from demo_data import write_all
from helpers import coldrec

from coldrec_spark.engine import stack

ROOT = Path(__file__).parents[2]


def test_cron_needs_no_environment_and_never_overlaps(tmp_path):
    (tmp_path / "catalog.csv").write_text("item_id,text\na,red fox\nb,red owl\nc,elk\n")
    config = tmp_path / "job.yaml"
    config.write_text(
        "job: items\nmethod: cosine\noutput: out\ncatalog: ${FILE}\nfields: {text: {kind: text}}\n"
    )
    variables = {
        "FILE": "catalog.csv",
        "COLDREC_VENV": sys.prefix,
        "COLDREC_JARS": stack.jars({})[0].parent,
    }
    variables |= {name: os.environ[name] for name in ("JAVA_HOME",) if name in os.environ}
    (tmp_path / "job.yaml.env").write_text(
        "".join(f"{name}='{value}'\n" for name, value in variables.items())
    )
    command = ["env", "-i", ROOT / "scripts" / "cron-run", config]
    with (tmp_path / "job.yaml.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert subprocess.run(command, check=False).returncode == 75
    done = subprocess.run(command, capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    logged = (tmp_path / "job.yaml.log").read_text().partition("\nwhat ")[0].splitlines()
    assert [line for line in logged if not re.match(r"\S+ (INFO|WARNING) ", line)] == []
    summary = json.loads((tmp_path / "job.yaml.summary.json").read_text())
    assert (summary["status"], summary["counts"]["rows"]) == ("published", 6)


def test_a_cluster_that_loses_an_executor_gives_the_local_lists(spark, tmp_path):
    """The small form of scripts/cluster.py: one job, block by block."""
    write_all(tmp_path)
    config = tmp_path / "job.yaml"
    settings = {
        "job": "cross_domain",
        "method": "lcca",
        "output": "local",
        "target": "films",
        "k": 5,
        "lcca": {"components": 4, "tolerance": 0.2},
    }
    config.write_text(
        yaml.safe_dump(
            {**settings, "domains": {name: f"{name}.csv" for name in ("books", "films")}}
        )
    )
    assert coldrec("run", config) == 0
    with cluster.standalone(tmp_path) as started:
        started.submit(
            "cross_domain",
            config,
            ["output=cluster", "engine.broadcast_mb=0", "engine.block_mb=0.2"],
            kill=True,
        )
    cluster.assert_same_lists("cross_domain", tmp_path / "cluster", tmp_path / "local")
