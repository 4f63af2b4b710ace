"""What `Scorer.fit` needs, and what it refuses."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from demo_data import write_all
from sites import fitted, site

from coldrec_spark import ConfigError, InputError, Scorer

WITHOUT_SPARK = """
import sys

def no_java(event, arguments):
    if event in ("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"):
        assert "java" not in str(arguments[:2]) and "spark-" not in str(arguments[:2]), arguments

sys.addaudithook(no_java)
from sites import Scorer, fitted, site

catalog, events = site(users=60, items=40)
films = Scorer.fit("cross_domain", domains={"books": events, "films": events}, target="films", k=3)
assert len(films.for_user({"books": ["i1"]})) == 3
assert len(fitted(catalog, events, k=3).for_user(["i1"])) == 3
assert len(fitted(catalog, events, "items", k=3).for_item({"title": "t0w1"})) == 3
assert not {"pyspark", "py4j"} & {name.partition(".")[0] for name in sys.modules}
"""


def test_the_manual_s_example_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    write_all(tmp_path / "out" / "demo" / "data")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    printed = capsys.readouterr().out
    assert "talk-001" in printed and "compost" in printed and "liked in books" in printed


def test_it_imports_no_pyspark_and_starts_no_java(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    command, tests = [sys.executable, "-c", WITHOUT_SPARK], Path(__file__).parents[1]
    done = subprocess.run(command, cwd=tests, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("name", "size", "told"),
    [("events", 10_000_001, "10,000,000 rows in all"), ("catalog", 250_001, "250,000 items")],
)
def test_it_refuses_above_its_size_and_points_to_the_spark_job(name, size, told):
    tables = dict(zip(("catalog", "events"), site(users=5), strict=True))
    tables[name] = pa.table({"item_id": np.zeros(size, np.int8)})
    with pytest.raises(InputError, match=f"at most {told}.*`coldrec run`"):
        fitted(**tables)


@pytest.mark.parametrize(
    ("name", "cells", "told"),
    [
        ("events", {"time": "soon"}, r"(?s)events.*'time' is not a date"),
        ("events", {"item_id": None}, r"(?s)events.*'item_id' is empty"),
        ("events", {"weight": -1}, r"(?s)events.*'weight' is negative"),
        ("events", {"type": "paly"}, "'paly'"),
        ("catalog", {"published": "01/02/2024"}, "'published' can be read in two ways"),
    ],
)
def test_a_bad_cell_is_named_as_in_a_run(name, cells, told):
    tables = dict(zip(("catalog", "events"), site(users=5), strict=True))
    tables["events"]["type"] = "play"
    tables[name] = tables[name].assign(**cells)
    with pytest.raises(InputError, match=told):
        fitted(**tables, event_types={"play": 1})


def test_a_bad_table_or_setting_is_named():
    catalog, events = site(users=5)
    pins = pd.DataFrame({"item_id": ["i1"], "rank": [11]})
    for given, error, told in [
        ({"events": events.rename(columns={"item_id": "item"})}, InputError, "no column 'item_id'"),
        ({"events": events[:0]}, InputError, "events.*is empty"),
        ({"events": "events.csv"}, InputError, "pandas"),
        ({"events": None}, ConfigError, "needs `events`"),
        ({"catalog": None}, ConfigError, "catalog"),
        ({"catalog": catalog.drop(columns="shelf")}, InputError, "no column 'shelf'"),
        ({"pins": pins}, InputError, "rank"),
        ({"job": "personnal"}, ConfigError, "Did you mean 'personal'"),
        ({"popularty": 1}, ConfigError, "Did you mean 'popularity'"),
        ({"rules": {"eligible": "stok > 0"}}, ConfigError, "no column 'stok'"),
        ({"rules": {"same": "shelf"}}, ConfigError, "users"),
        ({"user_fields": {"club": {"kind": "category"}}}, ConfigError, "users"),
        ({"job": "items", "method": "paper"}, ConfigError, "`coldrec run`"),
        ({"job": "items", "coviews": events}, ConfigError, "not both"),
    ]:
        with pytest.raises(error, match=told):
            fitted(**{"catalog": catalog, "events": events, **given})
    with pytest.raises(ConfigError, match="domains must hold the target"):
        Scorer.fit("cross_domain", domains={"books": events}, target="films")
