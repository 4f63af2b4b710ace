"""`explain`, `runs` and `export`: without Spark, and with the same results through it."""

import json
import subprocess
import sys

import pandas as pd
from helpers import coldrec, published

from coldrec_spark.commands import published as readers

WITHOUT_SPARK = """
import sys
sys.modules["pyspark"] = None
from coldrec_spark import Scorer
from coldrec_spark.cli import main
for words in ("runs", "explain viewer-050", "explain --history talk-001", "export a.csv --flat"):
    main([words.split()[0], "job.yaml", *words.split()[1:]])
print("scored", len(Scorer.load("out").for_user(["talk-001"])))
"""


def test_a_process_without_pyspark_or_java_reads_everything(ran):
    folder = ran("personal")
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_SPARK],
        cwd=folder,
        env={"PATH": "", "PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(part in done.stdout for part in ("published (live)", "  6. talk-", "scored 6"))
    assert "and \\xe9" in done.stdout
    assert len(pd.read_csv(folder / "a.csv")) == len(
        published(folder / "out/personal_recommendations")
    )


def test_explain_gives_titles_and_what_ifs(ran, capsys):
    def explained(name, *words):
        config = ran(name) / "job.yaml"
        capsys.readouterr()
        assert coldrec("explain", config, *words) == 0
        return capsys.readouterr().out

    books = pd.read_csv(ran("films") / "books.csv").query("user_id == 'reader-001'")
    shown = explained("films", "reader-001")
    assert any(f"{one} ({one.upper()})" in shown for one in books.item_id)
    shown = explained("films", "--history=the-last-alibi", "--history=books=lost", "--limit=2")
    assert shown.count("(crime)") == 2 and "knows nothing of lost" in shown
    shown = explained("cosine", "--field=title=Compost for experts", "--limit=1")
    assert "ompost" in shown.splitlines()[0] and "shares: compost" in shown
    title = pd.read_csv(ran("cosine") / "talks.csv").title[3]
    assert explained("cosine", title.lower()) == explained("cosine", "talk-004")
    assert "users of similar club" in explained("personal", "--field=club=baking club")
    assert coldrec("explain", ran("cosine") / "job.yaml", "nothing") == 2
    assert "has no such item" in capsys.readouterr().err
    new = published(ran("cosine") / "out/item_recommendations").item_id[0]
    for scope, is_advised in (("old_to_new", True), ("all", False)):
        assert coldrec("explain", ran("cosine") / "job.yaml", new, f"--set=scope={scope}") == 2
        assert ("only with `scope: all`" in capsys.readouterr().err) == is_advised
    assert coldrec("explain", ran("cosine") / "job.yaml", "--field=title") == 2
    assert coldrec("explain", ran("cosine") / "job.yaml", "--field=titel=Compost") == 2
    assert "not 'titel'" in capsys.readouterr().err


def test_spark_reads_and_writes_the_same(ran, tmp_path, capsys, monkeypatch):
    folder = ran("personal")
    config = folder / "job.yaml"
    capsys.readouterr()
    forms = {
        "lists.jsonl": [],
        "lists.csv": [],
        "users.parquet": ["--audiences"],
        "flat.csv": ["--flat"],
    }

    def results():
        assert coldrec("runs", config) == coldrec("explain", config, "viewer-050") == 0
        found = {"printed": capsys.readouterr().out}
        for name, flags in forms.items():
            file = tmp_path / name
            assert coldrec("export", config, file, *flags) == 0
            if name.endswith("jsonl"):
                found[name] = list(map(json.loads, file.read_text().splitlines()))
                continue
            table = pd.read_csv(file) if name.endswith("csv") else pd.read_parquet(file)
            table = table.assign(
                **{"items": table["items"].map(json.loads)} if "items" in table else {}
            )
            found[name] = json.loads(table.to_json(orient="records"))
        return found, capsys.readouterr().err.count("Spark writes this export")

    plain, by_spark = results()
    assert by_spark == 0
    assert plain["lists.csv"][0]["user_id"] == plain["flat.csv"][0]["user_id"] == "'=nobody"
    titles = pd.read_csv(folder / "talks.csv").set_index("item_id").title
    assert all(row["title"] == titles[row["item_id"]] for row in plain["flat.csv"])
    assert all(
        [e["rank"] for e in row["items"]] == list(range(1, len(row["items"]) + 1))
        for row in plain["lists.jsonl"]
    )
    monkeypatch.setattr(readers, "plain_tables", lambda _: None)
    assert results() == (plain, len(forms))
    monkeypatch.undo()
    assert results() == (plain, 0)  # each replaces the other's files
