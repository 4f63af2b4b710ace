import pytest

from coldrec_spark.evaluation.findings import Estimate, Findings
from coldrec_spark.evaluation.words import comparisons, verdict


def findings(units=99, overlap=0.3, **baselines):
    found = Findings("items", "", "hybrid", "queries", headline="MARp")
    found.estimates["hybrid"] = [Estimate("MARp", "all", 0.5, None, None, units)]
    for name, value in baselines.items():
        lead = Estimate("lead in MARp", "all", 0.5 - value, 0.45 - value, 0.55 - value, units)
        found.estimates[name] = [Estimate("MARp", "all", value, None, None, units), lead]
    for name, own in found.estimates.items():
        own.append(Estimate("overlap", "all", overlap if name == "hybrid" else 1, None, None, 1))
    return found


@pytest.mark.parametrize(
    ("found", "advice"),
    [
        (findings(cosine=0.2, trending=0.4), "Use hybrid: it beats every baseline."),
        (findings(cosine=0.2, trending=0.7), "One list for all, trending, is more accurate."),
        (findings(cooccurrence=0.6, trending=0.1), "Do not use hybrid as it is set: cooccurrence"),
        (findings(overlap=0.9, cooccurrence=0.48), "No clear gain"),
        (findings(cosine=0.2, trending=0.51), "One list for all, trending, is about as accurate."),
        (findings(overlap=0.9, cosine=0.2, trending=0.7), "Do not use hybrid as it is set"),
        (findings(9, cosine=0.1), "Too early to say"),
    ],
)
def test_the_verdict_follows_the_paired_interval(found, advice):
    assert advice in verdict(found).advice


def test_a_winning_baseline_is_said_plainly():
    found = findings(cosine=0.7)
    assert comparisons(found) == [
        "MARp: A BASELINE WINS. hybrid loses to cosine (0.5000 against 0.7000)."
    ]
    assert "-0.200 (95% interval -0.250 to -0.150), on 99 queries" in verdict(found).grounds[0]
