import pytest
from helpers import coldrec
from py4j.protocol import Py4JError

from coldrec_spark.commands.failures import explained

BASE = "job: items\noutput: out\ncatalog: data/*.csv\nfields: {text: {kind: text}}\n"
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))


@pytest.mark.parametrize("extra", [BOMB, "text: {stop_words: &a [*a]}\n", "k: " + "[" * 5000])
def test_runaway_yaml_is_refused_in_one_line(tmp_path, capsys, extra):
    (tmp_path / "job.yaml").write_text(BASE + extra)
    assert coldrec("submit-command", tmp_path / "job.yaml") == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("cause", "line"),
    [
        ("java.io.IOException: No space left on device", "There is no space left on the disk."),
        ("java.io.FileNotFoundException: /a/b (Read-only file system)", "read-only (/a/b)."),
        ("Job 7 cancelled because SparkContext was shut down", "Raise spark.driver.memory"),
        ("java.lang.IllegalStateException: odd", "Spark failed: java.lang.IllegalStateException"),
    ],
)
def test_a_java_trace_becomes_its_cause(cause, line):
    trace = f"An error occurred while calling o1.save.\n: Job aborted\n\tat x\nCaused by: {cause}\n"
    told = explained(Py4JError(trace))
    assert line in told and "\n" not in told
    assert explained(KeyError("f0")) is None


@pytest.mark.parametrize(
    "words",
    [
        ("export", "data/catalog.csv"),
        ("export", "data/new.csv"),
        ("export", "data"),
        ("export", "out"),
        ("export", "out/runs/lists.csv"),
        ("export", "link.csv"),
        ("run", "--summary", "job.yaml"),
        ("run", "--summary", "data/catalog.csv"),
        ("evaluate", "--report", "notes.txt"),
        ("tune", "-o", "notes.txt"),
        ("tune", "-o", "job.yaml"),
    ],
    ids=" ".join,
)
def test_no_command_overwrites_an_input_or_a_stranger_s_file(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    files = {"job.yaml": BASE, "data/catalog.csv": "item_id,text\n", "notes.txt": "mine"}
    (tmp_path / "data").mkdir()
    (tmp_path / "link.csv").symlink_to("data/catalog.csv")
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert coldrec(words[0], "job.yaml", *words[1:]) == 2
    assert {name: (tmp_path / name).read_text() for name in files} == files
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("folder", "output"), [("a", "10%deal"), ("my%20jobs", "out")])
def test_an_output_that_only_spark_could_read_is_refused(tmp_path, capsys, folder, output):
    (config := tmp_path / folder / "job.yaml").parent.mkdir()
    config.write_text(BASE)
    assert coldrec("run", config, f"--set=output={config.parent / output}") == 2
    assert "in its path, so only Spark could read it" in capsys.readouterr().err
    assert not (config.parent / output).exists()
