"""The recipe for a job board, run as it stands in the manual."""

import re
from pathlib import Path


def test_the_recipe_prints_what_it_shows(capsys):
    page, names = (Path(__file__).parents[2] / "docs/job-board.md").read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(block, names)
        else:
            assert capsys.readouterr().out == block
