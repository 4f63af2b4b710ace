"""A real Spark Connect server on loopback gives the lists of `local[*]`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from connect_server import serving
from helpers import SMALL_SESSION, coldrec, published

TESTS = Path(__file__).parents[1]
TABLES = {
    "items": ("item_recommendations", "coview_neighbors"),
    "cross_domain": ("user_recommendations", "rating_predictions"),
    "personal": ("personal_recommendations", "item_audiences"),
}
QUICK = {
    "items": ["--set=text.buckets=65536"],
    "personal": ["--set=text.buckets=65536"],
    "cross_domain": ["--set=hybrid.svd_passes=3", "--set=lcca.tolerance=0.1"],
}


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(TESTS / "releases" / "format-2", tmp_path / "copy"))


def test_a_client_without_java(spark, folder):
    def words(command, job, *more, where="connect"):
        dated = ["--as-of=2025-06-30"] if command in ("run", "check", "evaluate") else []
        return [command, f"{job}.yaml", *more, *dated, *QUICK[job], f"--set=output={job}-{where}"]

    commands = [(words("run", job), 0) for job in TABLES]
    commands += [
        (words("run", "items", "--set=method=paper", "--set=k=1"), 0),
        (words("rollback", "items"), 0),
        (words("export", "items", "parts"), 0),
        (words("erase", "cross_domain", "nobody"), 0),
        (words("results", "personal"), 0),
        (words("check", "items", "--set=rules.eligible=no_such_column"), 2),
    ]
    short_lived = {"spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1"}
    with serving(folder, properties=SMALL_SESSION | short_lived) as url:
        for job in TABLES:
            local = words("run", job, where="local")
            assert coldrec(local[0], folder / local[1], *local[2:]) == 0
        environment = {name: value for name, value in os.environ.items() if name != "JAVA_HOME"}
        client = subprocess.run(
            [sys.executable, TESTS / "connect_client.py", json.dumps(commands), folder],
            env={**environment, "PATH": "", "SPARK_REMOTE": url},
            cwd=folder,
            capture_output=True,
            text=True,
        )
    assert client.returncode == 0, client.stderr[-6000:]
    assert client.stderr.count("no GraphFrames here") == 1 and list(folder.glob("parts/part-*"))
    for job, names in TABLES.items():
        for name in names:
            ours, local = (
                published(folder / f"{job}-{where}" / name).drop(columns="run_id")
                for where in ("connect", "local")
            )
            local = local[local.iloc[:, 0] != "nobody"].reset_index(drop=True)
            pd.testing.assert_frame_equal(ours, local, rtol=1e-4)
