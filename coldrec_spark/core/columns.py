"""The names of the published tables, their columns, and the values of `origin`."""

import regex

ITEM_RECOMMENDATIONS = "item_recommendations"
COVIEW_NEIGHBORS = "coview_neighbors"
USER_RECOMMENDATIONS = "user_recommendations"
RATING_PREDICTIONS = "rating_predictions"
CANONICAL_CORRELATIONS = "canonical_correlations"
RUNS = "runs"
REJECTED_ROWS = "rejected_rows"
EVALUATION = "evaluation"

# Each job's table of lists, and the column that says whose list a row is in.
LISTS = {"items": ITEM_RECOMMENDATIONS, "cross_domain": USER_RECOMMENDATIONS}
LIST_KEYS = {ITEM_RECOMMENDATIONS: "query_id", USER_RECOMMENDATIONS: "user_id"}

MODELS = {"items": "item_model", "cross_domain": "cross_domain_model"}

# The order in which a run commits its tables: the lists last.
PUBLISHED = (
    *MODELS.values(),
    CANONICAL_CORRELATIONS,
    COVIEW_NEIGHBORS,
    RATING_PREDICTIONS,
    *LIST_KEYS,
)

FROM_MODEL = "model"
NEWEST = "fallback_newest"
POPULAR = "fallback_popular"


def column_name(header: str) -> str:
    """The name by which a header is known: `In Stock` is `in_stock`."""
    return str(regex.sub(r"[^\p{L}\p{M}\p{N}]+", "_", header.lower()).strip("_"))
