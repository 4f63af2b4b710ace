"""Plain, independent versions of what the product computes, and data with a planted answer."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.linalg
from deltalake import DeltaTable

from coldrec_spark.cli import main
from coldrec_spark.kernels.passes import add_up

SMALL_SESSION = {
    "spark.master": "local[2]",
    "spark.driver.memory": "3g",
    "spark.sql.shuffle.partitions": "2",
    # Nothing may depend on the session's zone.
    "spark.sql.session.timeZone": "America/Los_Angeles",
    # Tiny data: generating and compiling code for each plan would be most of the time.
    "spark.sql.codegen.wholeStage": "false",
}


class LocalBlocks(list):
    def sum(self, function, *arguments):
        return add_up(function(block, *arguments) for block in self)

    def map(self, function, *arguments):
        return LocalBlocks(function(block, *arguments) for block in self)


def random_side(random, prefix, count, is_query, others=()):
    """Small whole numbers make every score exact, and many of them tie."""
    rows = []
    for number in random.permutation(count):
        keys = sorted(random.choice(12, random.integers(0, 5), replace=False) * 2**33)
        row = {
            "id": f"{prefix}{number}",
            "indices": [int(key) for key in keys],
            "values": [float(value) for value in random.integers(1, 4, len(keys))],
            "dense": [float(value) for value in random.integers(-1, 2, 3)],
            "factor": float(random.choice([0.25, 0.5, 1])),
            "match": [None, "x", "y", "x", "z" if is_query else "x"][random.integers(5)],
        }
        if is_query:
            row["exclude"] = ["unknown", *map(str, random.choice(others, 3))]
        else:
            row |= {"group": [None, "a", "b", "c"][random.integers(4)], "prior": float(number % 3)}
        rows.append(row)
    return rows


TYPES = {
    "id": pa.string(), "indices": pa.list_(pa.int64()), "values": pa.list_(pa.float32()),
    "dense": pa.list_(pa.float32()), "factor": pa.float64(), "match": pa.string(),
    "exclude": pa.list_(pa.string()), "group": pa.string(), "prior": pa.float64(),
}  # fmt: skip


def arrow(rows):
    return pa.Table.from_pylist(rows, pa.schema([(name, TYPES[name]) for name in rows[0]]))


def dot(query, candidate):
    weights = dict(zip(query["indices"], query["values"], strict=True))
    score = sum(
        weights.get(k, 0) * v
        for k, v in zip(candidate["indices"], candidate["values"], strict=True)
    )
    score += float(np.dot(query.get("dense", []), candidate.get("dense", [])))
    return score * min(query.get("factor", 1), candidate.get("factor", 1))


def brute_force(queries, candidates, k, cap):
    """(query, rank, item, score), sorted."""
    found = []
    for query in queries:
        order = []
        for one in candidates:
            score = max(dot(query, one), 0)
            is_allowed = one["id"] not in query.get("exclude", ()) and query.get("match") in (
                None,
                one.get("match"),
            )
            if is_allowed and (score or "prior" in one):
                order.append((-score, 0 if score else -one["prior"], one["id"], one.get("group")))
        taken, kept = Counter(), []
        for score, _, item, group in sorted(order):
            taken[group] += 1
            if group is None or not cap or taken[group] <= cap:
                kept.append((query["id"], len(kept) + 1, item, -score))
        found += kept[:k]
    return sorted(found)


def exact_cca(x, y, ridges, components):
    """Correlations, M and N of the dense ridge CCA."""
    x, y = x.toarray(), y.toarray()
    roots = [
        scipy.linalg.inv(scipy.linalg.cholesky(z.T @ z + ridge * np.eye(z.shape[1])))
        for z, ridge in zip((x, y), ridges, strict=True)
    ]
    u, correlations, vt = np.linalg.svd(roots[0].T @ x.T @ y @ roots[1])
    return correlations[:components], roots[0] @ u[:, :components], roots[1] @ vt[:components].T


def planted_ratings(seed, users=700, items=80, density=0.5, names=("books", "films")):
    """Ratings in each domain that come from the same three tastes of each user."""
    random = np.random.default_rng(seed)
    tastes, domains = random.standard_normal((users, 3)), {}
    for name in names:
        ratings = 3 + 0.6 * tastes @ random.standard_normal((3, items))
        ratings = np.clip(ratings + 0.3 * random.standard_normal(ratings.shape), 1, 5)
        user, item = np.nonzero(random.random(ratings.shape) < density)
        domains[name] = pd.DataFrame(
            {
                "user_id": [f"u{u}" for u in user],
                "item_id": item.astype(str),
                "rating": ratings[user, item],
            }
        )
    return domains


def frame(spark, table):
    return spark.createDataFrame(pa.Table.from_pandas(table, preserve_index=False))


def pandas(lists):
    table = lists.toArrow().to_pandas()
    return (
        table.sort_values([table.columns[0], "rank"], ignore_index=True)
        if "rank" in table
        else table
    )


def by_key(lists):
    return lists.groupby(lists.columns[0])["item_id"].apply(list).to_dict()


def coldrec(*words):
    """Run a command in this process, and return its exit status."""
    try:
        main([str(word) for word in words])
    except SystemExit as ending:
        assert ending.code, "success must return, for Databricks"
        return ending.code
    return 0


def published(table, version=None):
    """A Delta table as delta-rs reads it, in a fixed order."""
    rows = DeltaTable(table, version).to_pandas()
    first = ("query_id", "user_id", "item_id", "pass_number")
    keys = [name for name in rows.columns[:2] if name in (*first, "rank", "component")]
    if "reasons" in rows:
        rows["reasons"] = rows.reasons.map(tuple, na_action="ignore")
    return rows.sort_values(keys, ignore_index=True)
