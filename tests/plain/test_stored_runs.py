"""A stored run, read without Spark: after a fork, from memory, and under a table feature."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from coldrec_spark import Scorer
from coldrec_spark.output.stored_frames import copied_pieces
from coldrec_spark.stored.live_run import read_live
from coldrec_spark.stored.plain_tables import PlainTable, PlainTables

STORED = Path(__file__).parents[1] / "releases" / "format-3" / "personal"
LISTS = "personal_recommendations"
FORKING = """
import os, pathlib, sys
from coldrec_spark import InputError, Scorer
from deltalake import DeltaTable

out, who_used_delta = sys.argv[1:]
if who_used_delta == "coldrec":
    latest = list(pathlib.Path(out).glob("personal_recommendations/_delta_log/*1.*"))
    hidden = [file.rename(f"{out}/{file.name}") for file in latest]
    scorer = Scorer.load(out)
else:
    DeltaTable(f"{out}/runs")
if child := os.fork():
    sys.exit(os.waitpid(child, 0)[1] > 0)
if who_used_delta == "coldrec":
    before = scorer.run_id
    assert not scorer.refresh()
    for file, place in zip(hidden, latest):
        file.rename(place)
    assert scorer.refresh() and scorer.for_user(["i1"]).run_id > before
else:
    try:
        Scorer.load(out, job="items")
    except InputError as error:
        assert "No run has published" in str(error)
    else:
        sys.exit(1)
print("read")
"""


@pytest.fixture
def out(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "a copy"))


@pytest.mark.parametrize("who_used_delta", ["coldrec", "the caller"])
def test_a_forked_process_loads_and_refreshes(tmp_path, who_used_delta):
    words = [sys.executable, "-c", FORKING, shutil.copytree(STORED, tmp_path / "out")]
    done = subprocess.run([*words, who_used_delta], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout) == (0, "read\n"), done.stderr


def test_a_run_in_memory_needs_no_table(out):
    expected = Scorer.load(out).for_user(["i1"])
    run = pickle.loads(pickle.dumps(read_live(PlainTables(str(out)), None)))
    shutil.rmtree(out)
    scorer = Scorer(run)
    assert scorer.for_user(["i1"]) == expected and not scorer.refresh()
    scorer.add_items([{"item_id": "fresh"}])
    assert [entry.item_id for entry in scorer.for_user(["i1"], only=["fresh"])] == ["fresh"]


def test_a_feature_that_asks_nothing_of_readers_is_no_obstacle(out):
    tables = PlainTables(str(out))
    before = tables.find(LISTS)
    features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("vacuumProtocolCheck",))
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    commit = out / LISTS / "_delta_log" / f"{before.delta.version() + 1:020}.json"
    commit.write_text(json.dumps(protocol))
    table = tables.find(LISTS)
    assert table.delta.protocol().reader_features == ["vacuumProtocolCheck"]
    assert table.head(10**6).equals(before.head(10**6)) and table.count()
    assert PlainTable(table.delta, "as if in an object store", None).count() == table.count()


def test_a_piece_that_lies_past_2_gib_fits_spark_s_binary():
    untouched = np.zeros(2**31 + 8, np.uint8)  # it takes no memory
    ends = pa.py_buffer(np.array([0, 2**31 + 5, 2**31 + 8]))
    data = pa.Array.from_buffers(pa.large_binary(), 2, [None, ends, pa.py_buffer(untouched)])
    (piece,) = copied_pieces(pa.table({"data": data}), [1, 2])
    assert piece["data"].cast(pa.binary()).to_pylist() == [bytes(3)]
