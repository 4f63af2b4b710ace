"""Where inputs lie: Delta tables, file systems, and files that cannot be read."""

import gzip
import os
import random
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from coldrec_spark import InputError
from coldrec_spark.engine.files import Files, as_uri, is_connect
from coldrec_spark.inputs.reading import read_input
from coldrec_spark.settings.source import Shape, Source

ITEMS = Shape({"item_id": "id"})


def ids(found):
    return sorted(row.item_id for row in found.frame.collect())


def read(spark, path, shape=ITEMS, **settings):
    return read_input(spark, "catalog", Source(path=str(path), **settings), shape)


def test_an_old_delta_table_keeps_its_version_while_others_commit(spark, tmp_path):
    folder, versions = tmp_path / "an old table", {}
    write_deltalake(folder, pa.table({"item_id": ["a"]}))
    for file in (folder / "_delta_log").iterdir():
        os.utime(file, (time.time() - 60 * 86_400,) * 2)
    spark.sql(f"CREATE TABLE old_items USING delta LOCATION '{as_uri(str(folder))}'")
    first = read_input(spark, "catalog", Source(path=str(folder)), ITEMS, None, versions)
    write_deltalake(folder, pa.table({"item_id": ["b"]}), mode="overwrite")
    second = read_input(spark, "queries", Source(table="old_items"), ITEMS, None, versions)
    assert (
        (ids(first), first.version) == (ids(second), second.version) == (["a"], "Delta version 0")
    )
    write_deltalake(folder, pa.table({"item_id": ["c"]}), mode="overwrite")
    chosen = read(spark, folder, options={"versionAsOf": 1})
    assert (ids(chosen), chosen.version) == (["b"], "Delta version 1")
    spark.sql("DROP TABLE old_items")


def long_gzip(line):
    numbers = random.Random(0)
    return gzip.compress("".join(line % numbers.random() for _ in range(30_000)).encode())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("my part.parquet", b"not Parquet"),
        ("my part.csv.gz", gzip.compress(b"item_id\n1\n")[:-9]),
        ("my part.csv.gz", gzip.compress(b"item_id\n") + long_gzip("%s\n")[:-999]),
        ("my part.jsonl.gz", long_gzip('{"item_id": %s}\n')[:-999]),
    ],
    ids=["parquet", "short-gzip", "long-gzip", "json-gzip"],
)
def test_a_damaged_file_is_named(spark, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError) as error:
        read(spark, tmp_path)
    assert f"the file {tmp_path / name} cannot be read: it is damaged" in str(error.value)


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_json_lines_in_the_encodings_that_messages_advise(spark, tmp_path, encoding):
    (tmp_path / "in.jsonl").write_text('{"item_id": "é"}\r\n{"item_id": "€"}\r\n', encoding)
    assert ids(read(spark, tmp_path / "in.jsonl", encoding=encoding)) == ["é", "€"]


def test_zstd_and_an_empty_file(spark, tmp_path):
    with pa.output_stream(tmp_path / "in.csv.zst") as stream:
        stream.write(b"item_id\na\n")
    assert ids(read(spark, tmp_path / "in.csv.zst")) == ["a"]
    (tmp_path / "none.csv").touch()
    found = read(spark, tmp_path / "none.csv", Shape({"item_id": "id"}, may_be_empty=True))
    assert (ids(found), found.rows) == ([], 0)


@pytest.mark.parametrize("scheme", ["file", "viewfs"])
def test_files_here_and_through_hadoop(spark, tmp_path, scheme):
    if scheme == "viewfs" and is_connect(spark):
        pytest.skip("Connect does not use Hadoop's file systems")
    files, root = Files(spark), str(tmp_path)
    if (
        scheme == "viewfs"
    ):  # Hadoop's own viewfs, so that the same folder has a URI that is not local
        spark.conf.set("fs.viewfs.mounttable.tests.link./data", as_uri(str(tmp_path)))
        root = "viewfs://tests/data"
    (tmp_path / "a b" / "_hidden").mkdir(parents=True)
    (tmp_path / "a b" / "_hidden" / "x.csv").touch()
    (tmp_path / "a b" / "1.csv.gz").write_bytes(gzip.compress(b"item_id\na\n"))
    pq.write_table(pa.table({"item_id": [1]}), tmp_path / "a b" / "2.parquet")
    text, typed = files.data_files(files.find(f"{root}/{{a,z}}*"))
    assert files.find(f"{root}/*/[1].csv*") == [text]
    assert (files.head(text, 4), files.tails([text, typed], 3)) == (b"item", [b"\na\n", b"AR1"])
    assert files.parquet_columns([typed]) == [(("item_id", "int64"),)]
    files.rename(f"{root}/a b", f"{root}/c")
    assert [child.name for child in files.children(root)] == ["c"]
    files.delete(f"{root}/c")
    assert not files.exists(f"{root}/c") and files.children(f"{root}/c") == []
