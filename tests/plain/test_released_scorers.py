"""A Scorer on what a release stored answers much as that release did."""

import pytest
from helpers import published
from old_outputs import RELEASES, answers, assert_alike

from coldrec_spark import InputError, Scorer
from coldrec_spark.columns import LISTS


@pytest.mark.parametrize("job", LISTS)
@pytest.mark.parametrize("release", [2, 3])
def test_its_lists_resemble_those_that_the_release_published(release, job):
    folder = RELEASES / f"format-{release}"
    lists = published(folder / job / LISTS[job])
    found = answers(folder, job, lists)
    assert len(found) == len(lists)
    assert_alike(found, lists, release, job)


@pytest.mark.parametrize("release", [2, 3])
def test_an_old_model_gives_no_one_s_purchases_away(release):
    scorer = Scorer.load(RELEASES / f"format-{release}" / "personal")
    found = scorer.for_user([], {"email": "u0@example.com"})
    assert {row.origin for row in found} == {"fallback_popular"}


def test_a_format_1_output_asks_for_a_fit():
    with pytest.raises(InputError, match=r"no snapshot.*mode: fit"):
        Scorer.load(RELEASES / "format-1" / "items")
