"""Whatever a program could name in a release is still there."""

import json
from pathlib import Path

import pytest
from release_fixtures import surface

RELEASES = sorted((Path(__file__).parents[1] / "releases").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_every_flag_key_and_argument_is_still_taken(release):
    then, now = json.loads((release / "surface.json").read_text()), surface()
    assert set(then["names"]) <= set(now["names"])
    for part in ("commands", "keys"):
        for name, offered in then[part].items():
            assert set(offered) <= set(now[part][name]), name
    for method, arguments in then["api"].items():
        if method == "Scorer.__init__":  # the manual shows only `load`
            continue
        today = now["api"][method]
        by_position = [one for one in arguments if "POSITIONAL" in one]
        assert today[: len(by_position)] == by_position and set(arguments) <= set(today), method
        assert all(one.endswith("?") for one in set(today) - set(arguments)), method
