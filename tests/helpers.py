"""Plain, independent versions of what the product computes, and data with a planted answer."""

from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.linalg
import scipy.sparse as sp
from deltalake import DeltaTable

from coldrec_spark.cli import main
from coldrec_spark.kernels.passes import add_up
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.rules.availability import plain_facts

SMALL_SESSION = {
    "spark.master": "local[2]",
    "spark.driver.memory": "3g",
    "spark.sql.shuffle.partitions": "2",
    # Nothing may depend on the session's zone.
    "spark.sql.session.timeZone": "America/Los_Angeles",
    # Tiny data: generating and compiling code for each plan would be most of the time.
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    # Outside UTC, Delta would read each table's log again after every commit.
    "spark.databricks.delta.allFilesInCrc.verificationMode.forceOnNonUTC.enabled": "false",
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
        sparse = random.integers(1, 4, 12) * (random.random(12) < 0.2)
        row = {
            "id": f"{prefix}{number}",
            "vector": np.append(sparse, random.integers(-1, 2, 3)),
            "match": [None, "x", "y", "x", "z" if is_query else "x"][random.integers(5)],
        }
        if is_query:
            row["exclude"] = ["unknown", *sorted({*map(str, random.choice(others, 3))})]
            row["losses"] = random.choice([0.5, 1], len(row["exclude"])).tolist()
        else:
            row |= {"group": [None, "a", "b", "c"][random.integers(4)], "prior": float(number % 3)}
            row |= {"boosts": int(random.integers(2)), "allowed": random.random() < 0.9}
        rows.append(row)
    return rows


def vectors_of(rows):
    whole = np.array([row["vector"] for row in rows], np.float32)
    return Vectors(np.arange(12) * 2**33, sp.csr_matrix(whole[:, :12]), whole[:, 12:])


def block_of(rows):
    names = {
        "match": pa.string(),
        "group": pa.string(),
        "boosts": pa.int64(),
        "allowed": pa.bool_(),
    }
    given = {name: pa.array([row[name] for row in rows], kind) for name, kind in names.items()}
    facts = plain_facts(pa.array([row["id"] for row in rows]), **given)
    return CandidateBlock.of(facts, vectors_of(rows), np.array([row["prior"] for row in rows]))


def rows_of(queries):
    kinds = {"id": pa.string(), "match": pa.string(), "exclude": pa.list_(pa.string())}
    return pa.Table.from_pylist(queries, pa.schema({**kinds, "losses": pa.list_(pa.float32())}))


def brute_force(queries, candidates, k, cap):
    """(query, rank, item, score), sorted. A boost doubles a score."""
    found = []
    for query in queries:
        order, losses = [], dict(zip(query["exclude"], query["losses"], strict=True))
        for one in candidates:
            kept = 1 - losses.get(one["id"], 0)
            score = max(query["vector"] @ one["vector"], 0) * kept * (1 + one["boosts"])
            if kept and one["allowed"] and query["match"] in (None, one["match"]):
                order.append((-score, 0 if score else -one["prior"], one["id"], one["group"]))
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


def ids(found):
    return [row.item_id for row in found]


def histories_of(events):
    """A pandas log as the Scorer takes it, by user. A user without events has an empty list."""
    found = defaultdict(list)
    for row in events.to_dict("records"):
        found[row["user_id"]].append(row)
    return found


def lists_from(answers, key="user_id"):
    """The Scorer's answers, by whose they are, as the table that a run would publish."""
    return pd.DataFrame(
        {key: whose, "rank": rank, **vars(row)}
        for whose, answer in answers.items()
        for rank, row in enumerate(answer, 1)
    )
