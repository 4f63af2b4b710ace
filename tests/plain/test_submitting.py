"""The spark-submit line, for Sparks that are laid out as the platforms' are."""

import shlex
from contextlib import nullcontext
from itertools import pairwise

import pytest
from helpers import coldrec

from coldrec_spark import ConfigError
from coldrec_spark.engine import stack

BASE = "job: items\noutput: s3a://b/out\ncatalog: s3a://b/c.csv\nfields: {text: {kind: text}}\n"


@pytest.fixture
def line(tmp_path, capsys, monkeypatch):
    (jars := tmp_path / "spark" / "jars").mkdir(parents=True)
    (jars / "spark-core_2.13-4.0.2.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(jars.parent))
    monkeypatch.setenv("KEY", "hunter2")
    (tmp_path / "job.yaml").write_text(BASE + "spark: {spark.key: '${KEY}', spark.open: 1}\n")

    def printed(flags="", status=0):
        assert coldrec("submit-command", tmp_path / "job.yaml", *shlex.split(flags)) == status
        return capsys.readouterr()[bool(status)]

    return printed


def test_the_jars_are_for_the_spark_that_will_run_and_no_secret_is_printed(line):
    found = line("--archive env.tar.gz")
    assert all(part in found for part in ("delta-spark_4.0_2.13", "spark.open=1", "env.tar.gz#"))
    assert "hunter2" not in found


def test_a_spark_with_its_own_delta_needs_no_maven(line, tmp_path):
    (tmp_path / "spark" / "jars" / "delta-spark_2.13-4.0.0.jar").touch()
    assert "--packages" not in line() and "--jars" not in line("--local-jars")


def test_delta_s_extension_joins_the_cluster_s_own():
    found = stack.delta_properties({stack.EXTENSIONS: "a.B, c.D"})
    assert found[stack.EXTENSIONS] == "a.B,c.D,io.delta.sql.DeltaSparkSessionExtension"
    assert stack.delta_properties(found) == found


def settings_of(line):
    words = shlex.split(line)
    return dict(value.split("=", 1) for flag, value in pairwise(words) if flag == "--conf")


def test_the_line_turns_delta_on_and_keeps_what_the_site_has(line, tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    found = settings_of(line())
    assert found[stack.EXTENSIONS] == "io.delta.sql.DeltaSparkSessionExtension"
    assert found[stack.CATALOG] == "org.apache.spark.sql.delta.catalog.DeltaCatalog"
    (tmp_path / "spark-defaults.conf").write_text(f"{stack.EXTENSIONS} a.B\n{stack.CATALOG} c.D\n")
    found = settings_of(line())
    assert found[stack.EXTENSIONS] == "a.B,io.delta.sql.DeltaSparkSessionExtension"
    assert found[stack.CATALOG] == "c.D"


def test_cluster_mode_sets_only_a_minimum_for_the_overheads(line):
    found = settings_of(line("--master yarn --deploy-mode cluster"))
    assert {key: size for key, size in found.items() if "overhead" in key.lower()} == {
        f"spark.{role}.minMemoryOverhead": "2g" for role in ("driver", "executor")
    }


@pytest.mark.parametrize(
    ("spark", "java", "fits"), [("4.2.0", 25, True), ("4.1.1", 25, False), ("4.2.0", 26, False)]
)
def test_java_25_goes_with_spark_4_2(tmp_path, monkeypatch, spark, java, fits):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "java").write_text(
        f"#!/bin/sh\necho 'openjdk version \"{java}.0.2\"' >&2\n"
    )
    (tmp_path / "bin" / "java").chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr("pyspark.__version__", spark)
    with nullcontext() if fits else pytest.raises(ConfigError, match=f"is Java {java}"):
        stack.check_java()


def test_cluster_mode_ships_the_config_and_tries_once(line, tmp_path):
    yarn = line("--master yarn --deploy-mode cluster --archive env.tar.gz")
    assert f"--files {tmp_path.as_uri()}/job.yaml" in yarn and "items.py job.yaml" in yarn
    assert "maxAppAttempts=1" in yarn and "pyspark.driver.python" not in yarn
    flags = "--master k8s://https://host --deploy-mode cluster"
    assert "needs --image" in line(flags, 2) and "only with" in line("--deploy-mode cluster", 2)
    pods = line(f"{flags} --image coldrec")
    assert "upload.path=s3a://b/out/_uploads" in pods and "--packages" not in pods


def test_a_delta_that_calls_what_its_spark_lacks_is_refused():
    seven, eight = (b"\x01(Z)V\x01(%sZZZZZZZ)V\x01" % more for more in (b"", b"Z"))
    with pytest.raises(ConfigError, match="built for another Spark"):
        stack.check_delta(seven, eight)
    for delta, spark in ((seven, seven), (seven, seven + eight), (b"(Z)V", eight), (b"", eight)):
        stack.check_delta(delta, spark)
