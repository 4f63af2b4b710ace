"""The tutorial's commands, run as they stand in the manual."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import yaml
from helpers import coldrec, published

ROOT = Path(__file__).parents[2]


def without_scores(text):
    return re.sub(r"\[\d+\.\d+, ", "[", text)


def test_the_tutorial_prints_what_it_shows(spark, tmp_path, monkeypatch, capsys):
    (tmp_path / "scripts").symlink_to(ROOT / "scripts")
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    printed, everything, outdated = "", "", []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "yaml":
            assert yaml.safe_load(block) == yaml.safe_load(Path("coldrec.yaml").read_text())
        elif language == "text":
            if without_scores(block) not in without_scores(printed + Path("sales.csv").read_text()):
                outdated.append(f"It shows\n{block}and the commands ended with\n{printed[-900:]}")
        elif language == "sh":
            for program, *words in map(shlex.split, block.splitlines()):
                if program == "cd":
                    monkeypatch.chdir(*words)
                elif program == "python":
                    subprocess.run([sys.executable, *words], check=True)
                else:
                    assert (program, coldrec(*words)) == ("coldrec", 0), words
            everything += (printed := capsys.readouterr().out)
    assert re.search(r"score +2025-07-01 +published \(live\)", everything)

    rows = published("out/items/evaluation")
    assert set(rows.protocol) == {"replay of 2025-06-18, each scored on the 12 days after it"}
    found = rows.query("segment == 'all'").pivot(index="method", columns="metric", values="value")
    ndcg, overlap = found["graded NDCG@10"], found["overlap"]
    assert ndcg["hybrid"] > max(ndcg["cooccurrence"], ndcg["cosine"]) > ndcg["average_list"]
    assert overlap["hybrid"] < overlap["cooccurrence"] and overlap["trending"] == 1
    by_setting = rows.query("metric == 'overlap' and method == 'hybrid'").set_index("segment").value
    assert by_setting["all"] < by_setting["popularity=0.75"] < by_setting["popularity=1"]
    assert "1-9 events" in set(rows.query("metric == 'captured@10'").segment)
    assert "Use hybrid" in Path("out/items/evaluation.html").read_text(encoding="utf-8")
    assert not outdated, "\n".join(outdated)
