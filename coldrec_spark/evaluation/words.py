"""The findings in words: the verdict, and what each metric and method means."""

from __future__ import annotations

from typing import NamedTuple

from coldrec_spark.evaluation.findings import (
    BASELINES,
    ERRORS,
    LEAD,
    ONE_LIST,
    OVERLAP,
    SAMENESS,
    Estimate,
    Findings,
)

FEW_UNITS = 30
# Lists differ if they have at most this share of the overlap of one list for all.
DIFFERING = 0.75
_METRICS = {
    "graded NDCG": "How near the first {n} rows come to the best possible order, where an item "
    "counts for as often as it was then used with the query. 1 is perfect.",
    "NDCG": "How many of the true items are in the first {n} rows, counting more the higher "
    "they stand. 1 is perfect.",
    "recall": "The share of the true items that are in the first {n} rows.",
    "captured": "Of all that people then did with these candidates, the share that fell on the "
    "first {n} rows.",
    "HR": "Hit rate: how often a true item is among the first {n}, against random items.",
    "MARp": "Mean average R-precision: the share of the most co-viewed items that the list finds, "
    "averaged over lengths from 5 to 30.",
    "RMSE": "The typical error of a predicted rating, with large errors counting more. Lower is "
    "better.",
    "MAE": "The mean error of a predicted rating. Lower is better.",
    "overlap": "The share of a top ten that two lists have in common. 1 means one list for all.",
    "top share": "The share of all top-ten places that the ten commonest items take.",
    "leader share": "The share of the lists in which one and the same item is first.",
    "cold coverage": "The share of the candidates without any event that are in some list.",
    "coverage": "The share of the candidates that are in some list.",
}
METHODS = {
    "popularity": "the candidates with the most users so far",
    "mix": "a mix of recent use, shared users and similar content",
    "cooccurrence": "counting how often items were used together so far",
    "cosine": "the most similar text",
    "average_list": "the method's own average list, served to everyone",
    "newest": "the newest candidates",
    "most_active": "the most active users, for every item",
    "random": "a random order",
    "mean": "the mean rating",
    "item_means": "each item's mean rating",
    "sd_svd": "matrix factorisation of the target alone",
    "cd_svd": "matrix factorisation of all domains",
}


class Verdict(NamedTuple):
    advice: str
    grounds: list[str]
    is_good: bool


def described(found: Findings, method: str) -> str:
    if method == "trending":
        return (
            "the best simple rule: the most used in the last "
            f"{' or '.join(dict.fromkeys(found.windows))}"
        )
    return METHODS[method]


def meaning(metric: str) -> str:
    name, _, cut = metric.partition("@")
    return _METRICS.get(name, "").format(n=cut)


def breakdown(metric: str) -> str:
    if metric.startswith("captured"):
        return f"{metric}, by the events that a candidate had of its own"
    return f"{metric}, by the length of a user's history"


def verdict(found: Findings) -> Verdict:
    metric, method = found.headline, found.method
    leads = _leads(found, metric)
    if not leads:
        return Verdict("No baseline was compared.", [], False)
    best = min(leads, key=lambda name: leads[name].value)
    differing = [name for name in leads if name not in ONE_LIST and name != "random"]
    rival = min(differing, key=lambda name: leads[name].value, default=best)
    grounds = [
        _against(found, metric, name)
        for name in dict.fromkeys([rival, best, "trending"])
        if name in leads
    ]
    if average := found.overall(metric).get("average_list"):
        share = average.value / (found.overall(metric)[method].value or 1)
        grounds.append(
            f"Its own average list, served to everyone, reaches {share:.0%} of its score."
        )
    if leads[best].units < FEW_UNITS:
        return Verdict(
            f"Too early to say: there are under {FEW_UNITS} {found.unit}.", grounds, False
        )
    if (leads[best].low or 0) > 0:
        return Verdict(f"Use {method}: it beats every baseline.", grounds, True)
    overlap, is_behind = found.overall(OVERLAP), (leads[best].high or 0) < 0
    has_both = method in overlap and best in overlap
    differs = has_both and overlap[method].value <= DIFFERING * overlap[best].value
    if differs and best in ONE_LIST and (rival == best or (leads[rival].high or 0) >= 0):
        standing = "more accurate" if is_behind else "about as accurate"
        return Verdict(
            f"Use {method} if lists should differ. One list for all, {best}, is {standing}.",
            grounds,
            True,
        )
    if differs and not is_behind:
        return Verdict(
            f"Use {method} if lists should differ: {best} is about as accurate, with lists that "
            "are more alike.",
            grounds,
            True,
        )
    if is_behind:
        return Verdict(f"Do not use {method} as it is set: {best} does better.", grounds, False)
    return Verdict(f"No clear gain: {best} does about as well, and is simpler.", grounds, False)


def comparisons(found: Findings) -> list[str]:
    """For each metric of accuracy, how the config's method stands against the best baseline."""
    said = []
    for metric in [metric for metric in found.metrics if metric not in SAMENESS]:
        leads = _leads(found, metric)
        if leads:
            rival, values = min(leads, key=lambda name: leads[name].value), found.overall(metric)
            lead = leads[rival]
            figures = f"{values[found.method].value:.4f} against {values[rival].value:.4f}"
            outcome = f"{found.method} is no better than"
            if lead.value > 0:
                outcome = f"{found.method} beats the best baseline,"
            elif lead.value < 0:
                outcome = f"A BASELINE WINS. {found.method} loses to"
            is_doubtful = (lead.low or 0) <= 0 <= (lead.high or 0) and lead.value != 0
            doubt = " That may be chance." if is_doubtful else ""
            said.append(f"{metric}: {outcome} {rival} ({figures}).{doubt}")
    return said


def _leads(found: Findings, metric: str) -> dict[str, Estimate]:
    """The lead of the config's method over each baseline."""
    return {name: lead for name, lead in found.overall(LEAD + metric).items() if name in BASELINES}


def _against(found: Findings, metric: str, rival: str) -> str:
    lead, values = found.overall(LEAD + metric)[rival], found.overall(metric)
    ours, theirs = values[found.method].value, values[rival].value
    span = f" (95% interval {lead.low:+.3f} to {lead.high:+.3f})" if lead.low is not None else ""
    sentence = (
        f"Against {rival} ({described(found, rival)}), its {metric} is {ours:.3f} where theirs is "
        f"{theirs:.3f}: a difference of {lead.value:+.3f}{span}, on {lead.units:,} {found.unit}."
    )
    overlaps = found.overall(OVERLAP)
    if metric not in ERRORS and {found.method, rival} <= overlaps.keys():
        alike = overlaps[found.method].value, overlaps[rival].value
        sentence += (
            f" Two of its top tens have {alike[0]:.0%} in common, and two of theirs {alike[1]:.0%}."
        )
    return sentence
