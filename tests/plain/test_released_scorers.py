"""A Scorer on what a release stored answers much as that release did."""

import pytest
from helpers import published
from old_outputs import RELEASES, answers, assert_alike, on_taste

from coldrec_spark import InputError, Scorer
from coldrec_spark.columns import LISTS
from coldrec_spark.settings.loading import load
from coldrec_spark.stored.after_fork import read_live_anywhere
from coldrec_spark.stored.plain_tables import PlainTables


@pytest.mark.parametrize("job", LISTS)
@pytest.mark.parametrize("release", [2, 3])
def test_its_lists_resemble_those_that_the_release_published(release, job):
    folder = RELEASES / f"format-{release}"
    lists = published(folder / job / LISTS[job])
    found = answers(folder, job, lists)
    assert len(found) == len(lists)
    assert_alike(found, lists, release, job)
    if job != "cross_domain":
        # Until a run has scored, that one Scorer has no user fields and no items' content.
        share = 0.8 if (release, job) == (2, "personal") else 0.95
        assert on_taste(found) >= share * on_taste(lists)


@pytest.mark.parametrize("release", [2, 3])
def test_an_old_model_gives_no_one_s_purchases_away(release):
    scorer = Scorer.load(RELEASES / f"format-{release}" / "personal")
    found = scorer.for_user([], {"email": "u0@example.com"})
    assert {row.origin for row in found} == {"fallback_popular"}


def test_a_format_1_output_asks_for_a_fit():
    with pytest.raises(InputError, match=r"no snapshot.*mode: fit"):
        Scorer.load(RELEASES / "format-1" / "items")


@pytest.mark.parametrize("job", LISTS)
@pytest.mark.parametrize("release", [2, 3])
def test_a_release_s_config_still_fits_its_model(release, job):
    folder = RELEASES / f"format-{release}"
    fitted = read_live_anywhere(PlainTables(str(folder / job)), job).snapshot.model.settings
    assert load(folder / f"{job}.yaml").config.job_settings().changed_since(fitted) == []
    other = load(folder / f"{job}.yaml", overrides=["seed=1", "ratings.zero_is_unrated=true"])
    changed = other.config.job_settings().changed_since(fitted)
    assert changed == (["ratings", "seed"] if job == "personal" else ["seed"])
