"""The names of the published tables, their columns, and the values of `origin`."""

from functools import lru_cache

import regex

ITEM_RECOMMENDATIONS = "item_recommendations"
COVIEW_NEIGHBORS = "coview_neighbors"
USER_RECOMMENDATIONS = "user_recommendations"
RATING_PREDICTIONS = "rating_predictions"
CANONICAL_CORRELATIONS = "canonical_correlations"
PERSONAL_RECOMMENDATIONS = "personal_recommendations"
ITEM_AUDIENCES = "item_audiences"
PERSONAL_SHELVES = "personal_shelves"
ARCHIVE = "archived_rows"
EMBEDDINGS = "embeddings"
RUNS = "runs"
REJECTED_ROWS = "rejected_rows"
EVALUATION = "evaluation"

# Each job's table of lists, and the column that says whose list a row is in.
LISTS = {
    "items": ITEM_RECOMMENDATIONS,
    "cross_domain": USER_RECOMMENDATIONS,
    "personal": PERSONAL_RECOMMENDATIONS,
}
LIST_KEYS = {
    ITEM_RECOMMENDATIONS: "query_id",
    USER_RECOMMENDATIONS: "user_id",
    PERSONAL_RECOMMENDATIONS: "user_id",
    ITEM_AUDIENCES: "item_id",
    PERSONAL_SHELVES: "user_id",
}

MODELS = {"items": "item_model", "cross_domain": "cross_domain_model", "personal": "personal_model"}
SNAPSHOTS = {job: model.replace("model", "snapshot") for job, model in MODELS.items()}
# The pins and the exclusions that name a user. No model or snapshot holds them, for `erase`'s sake.
USER_RULES = {job: f"{job}_user_rules" for job in ("cross_domain", "personal")}

# The tables that each job's runs replace, and those that all runs add to.
REPLACED = {
    "items": (MODELS["items"], SNAPSHOTS["items"], COVIEW_NEIGHBORS, ITEM_RECOMMENDATIONS),
    "cross_domain": (
        MODELS["cross_domain"],
        SNAPSHOTS["cross_domain"],
        USER_RULES["cross_domain"],
        CANONICAL_CORRELATIONS,
        RATING_PREDICTIONS,
        USER_RECOMMENDATIONS,
    ),
    "personal": (
        MODELS["personal"],
        SNAPSHOTS["personal"],
        USER_RULES["personal"],
        ITEM_AUDIENCES,
        PERSONAL_SHELVES,
        PERSONAL_RECOMMENDATIONS,
    ),
}
ADDED_TO = (EMBEDDINGS, REJECTED_ROWS, EVALUATION, ARCHIVE, RUNS)
WITH_USER_IDS = (
    *USER_RULES.values(),
    RATING_PREDICTIONS,
    USER_RECOMMENDATIONS,
    ITEM_AUDIENCES,
    PERSONAL_SHELVES,
    PERSONAL_RECOMMENDATIONS,
)

# A table without these columns is somebody else's, whatever its name.
IDENTIFYING = {
    **{name: {"run_id", key, "origin"} for name, key in LIST_KEYS.items()},
    **{name: {"run_id", "part", "id"} for name in (*MODELS.values(), *SNAPSHOTS.values())},
    **{name: {"run_id", "user_id", "item_id", "until"} for name in USER_RULES.values()},
    COVIEW_NEIGHBORS: {"run_id", "neighbor_id", "hops"},
    CANONICAL_CORRELATIONS: {"run_id", "pass_number"},
    RATING_PREDICTIONS: {"run_id", "user_id", "prediction"},
    ARCHIVE: {"run_id", "table_name", "stamp"},
    EMBEDDINGS: {"model_version", "text_hash", "vector"},
    REJECTED_ROWS: {"run_id", "problem", "row"},
    EVALUATION: {"run_id", "protocol", "metric"},
    RUNS: {"run_id", "model_run_id", "format_version"},
}

FROM_MODEL = "model"
NEWEST = "fallback_newest"
POPULAR = "fallback_popular"
MAINLY_POPULAR = "mainly because it is popular"
ACTIVE = "fallback_active"
EXPLORATION = "exploration"
PINNED = "pinned"
CONTROL = "control"
UNRANKED = "unranked"
FALLBACK_REASONS = {
    NEWEST: "one of the newest",
    POPULAR: "one of the most popular",
    ACTIVE: "one of the most active users",
}


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    """The name by which a header is known: `In Stock` is `in_stock`."""
    return str(regex.sub(r"[^\p{L}\p{M}\p{N}]+", "_", header.lower()).strip("_"))


@lru_cache(maxsize=4096)
def loosely(name: str) -> str:
    """`Item ID`, `itemId` and `item_id` are one name."""
    return column_name(name).replace("_", "")
