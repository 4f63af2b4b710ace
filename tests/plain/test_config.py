from datetime import UTC, datetime
from pathlib import Path

import config_reference
import pytest
from helpers import coldrec

from coldrec_spark import ConfigError
from coldrec_spark.engine import stack
from coldrec_spark.settings.loading import load

ROOT = Path(__file__).parents[2]
BASE = "job: items\noutput: out\ncatalog: catalog.csv\nfields: {text: {kind: text}}\n"


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.fixture
def config(tmp_path):
    (tmp_path / "job.yaml").write_text(BASE)
    return tmp_path / "job.yaml"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("metod=paper", "unknown key 'metod'. Did you mean 'method'?"),
        ("neighbors.max_distanse=3", "'neighbors.max_distanse'. Did you mean 'max_distance'?"),
        ("fields.text.wieght=2", "Did you mean 'weight'?"),
        ("catalog.colums={}", "Did you mean 'columns'?"),
        ("method=papr", "Did you mean 'paper'?"),
        ("job=item", "Did you mean 'items'?"),
        ("k=0", "k: Input should be greater"),
        ("k=true", "k: true and false"),
        ("k=10001", "k: Input should be less"),
        ("as_of=2024-13-45", "as_of: "),
        ("catalog.encoding=klingon", "catalog.encoding: 'klingon' is no known encoding"),
        ("output=${NOT_SET_ANYWHERE}", "${NOT_SET_ANYWHERE}, which is not set"),
        ("fields=null", "give `fields`"),
        ("event_types={view: lik}", "'view' must be a weight, dislike, undo, shown or ignore"),
        ("rules.boosts=[{where: a, factor: 0}]", "rules.boosts.0.factor"),
    ],
)
def test_a_bad_config_exits_2_and_names_the_key(config, capsys, override, message):
    assert coldrec("run", config, "--set", override) == 2
    assert message in capsys.readouterr().err


def test_a_key_given_twice_is_refused(config):
    config.write_text(BASE + "k: 5\nk: 6\n")
    with pytest.raises(ConfigError, match="'k' is given twice"):
        load(config)


def test_paths_dates_and_the_environment(config, monkeypatch):
    monkeypatch.setenv("BUCKET", "s3a://hunter2")
    config.write_text(BASE + "new_since: '2024-01-02'\nas_of: 2024-03-04\ncoviews: ${BUCKET}/c\n")
    loaded = load(config, overrides=["catalog.where=n > 1", "spark.spark.a.b=1"])
    own = loaded.config
    assert (own.new_since, own.as_of) == (utc(2024, 1, 2), utc(2024, 3, 4, 23, 59, 59))
    assert (own.catalog.path, own.catalog.where) == (str(config.parent / "catalog.csv"), "n > 1")
    assert (own.coviews.path, own.spark) == ("s3a://hunter2/c", {"spark.a.b": 1})
    assert loaded.written["coviews"] == loaded.secrets.hide(own.coviews.path) == "${BUCKET}/c"
    assert load(config, "2024-05-06T23:30:00-02:00").config.as_of == utc(2024, 5, 7, 1, 30)


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/**/*.yaml")), ids=lambda path: path.name)
def test_the_example_configs_load(path, monkeypatch):
    monkeypatch.setenv("COLDREC_DATA", "/data")
    assert load(path).config.job_settings().method == "hybrid"


def test_a_key_is_a_name_and_a_timezone_must_exist(tmp_path):
    config = tmp_path / "job.yaml"
    config.write_text(
        "job: personal\noutput: o\nscope: all\nevents: e\nevent_types: {true: 1, no: undo}"
    )
    assert list(load(config).config.event_types) == ["true", "no"]
    with pytest.raises(ConfigError, match=r"timezone: .*Did you mean 'America/New_York'"):
        load(config, overrides=["timezone=America/NewYork"])


def test_the_config_reference_is_current():
    assert (ROOT / "docs" / "config.md").read_text() == config_reference.page()


def test_older_sparks_and_other_javas_are_refused(tmp_path, monkeypatch, caplog):
    assert stack.spark_minor("5.0.0-preview") == "4.2" and "tested up to" in caplog.text
    with pytest.raises(ConfigError, match=r"3\.5\.1 is not supported: use 4\.0 or later"):
        stack.spark_minor("3.5.1")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(ConfigError, match="No java in JAVA_HOME"):
        stack.check_java()
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_402\"' >&2\n")
    java.chmod(0o755)
    with pytest.raises(ConfigError, match=r"is Java 8\. Spark needs Java 17 or 21"):
        stack.check_java()


def test_a_domain_may_be_called_source(tmp_path):
    domains = "domains: {source: a.csv, target: b.csv}"
    (tmp_path / "job.yaml").write_text(f"job: cross_domain\noutput: out\ntarget: target\n{domains}")
    assert {*load(tmp_path / "job.yaml").config.inputs} == {"domains.source", "domains.target"}
