"""The top-k join against a Spark SQL join on terms and MLlib's LSH join: join.py [SIZE]"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
from generators import VOCABULARY, term_counts
from measure import require
from pyspark.ml.feature import BucketedRandomProjectionLSH
from pyspark.ml.linalg import SparseVector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn.feature_extraction.text import TfidfTransformer

from coldrec_spark.engine import session
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import Columns, keep, map_batches
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.kernels.arrays import flatten
from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.sparse import compress, no_entries
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import Vectors, sparse_vectors

K = 30


def ours(queries: DataFrame, candidates: DataFrame) -> DataFrame:
    def vectors(rows: pa.Table) -> Vectors:
        (offsets, keys), values = flatten(rows["indices"]), flatten(rows["values"])[1]
        distinct, matrix = compress(offsets, np.asarray(keys), np.asarray(values))
        return sparse_vectors(matrix, distinct)

    offered = candidates.drop("vector").toArrow()
    sent = broadcast(queries.sparkSession, (offered["id"], Candidates(vectors(offered))))

    def search(batch: pa.Table) -> Columns:
        ids, block = sent.value
        hits = top_k(Queries(vectors(batch), no_entries(len(batch), len(ids))), block, K)
        return {"query_id": batch["id"].take(hits.query), "item_id": ids.take(hits.candidate)}

    return map_batches(queries.drop("vector"), search, "query_id string, item_id string")


def sql_join(queries: DataFrame, candidates: DataFrame) -> DataFrame:
    left, right = (
        side.select("id", F.inline(F.arrays_zip("indices", "values"))).toDF(
            key, "term", f"{key}_weight"
        )
        for side, key in ((queries, "query_id"), (candidates, "item_id"))
    )
    products = left.join(right, "term").groupBy("query_id", "item_id")
    return _best(
        products.agg(F.sum(F.col("query_id_weight") * F.col("item_id_weight")).alias("score"))
    )


def lsh_join(queries: DataFrame, candidates: DataFrame) -> DataFrame:
    left, right = (side.select("id", "vector") for side in (queries, candidates))
    model = BucketedRandomProjectionLSH(
        inputCol="vector", outputCol="hash", bucketLength=0.002, numHashTables=3, seed=0
    ).fit(right)
    near = model.approxSimilarityJoin(left, right, 2.0, "distance")
    return _best(
        near.select("datasetA.id", "datasetB.id", -F.col("distance")).toDF(
            "query_id", "item_id", "score"
        )
    )


def _best(scores: DataFrame) -> DataFrame:
    return first_rows(scores, ["query_id"], [F.desc("score"), F.col("item_id")], K)


def timed(
    join: Callable[[DataFrame, DataFrame], DataFrame], sides: list[DataFrame]
) -> tuple[float, pd.DataFrame]:
    join(*(side.limit(100) for side in sides)).toArrow()  # each gets a warm start
    start = time.perf_counter()
    found = join(*sides).select("query_id", "item_id").toArrow()
    return time.perf_counter() - start, found.to_pandas()


if __name__ == "__main__":
    size, spark = int(sys.argv[1]) if sys.argv[1:] else 4000, session.start("join")
    vectors = TfidfTransformer().fit_transform(term_counts(2 * size, 110, 0)).sorted_indices()
    rows = [
        (str(at), v.indices.tolist(), v.data.tolist(), SparseVector(VOCABULARY, v.indices, v.data))
        for at, v in enumerate(vectors)
    ]
    sides = [
        keep(
            spark.createDataFrame(part, ["id", "indices", "values", "vector"]).withColumn(
                "values", F.col("values").cast("array<float>")
            )
        )
        for part in (rows[:size], rows[size:])
    ]
    took, exact = timed(ours, sides)
    print(f"top-k join, {size:,} x {size:,}: {took:.1f} s", flush=True)
    for peer in (sql_join, lsh_join):
        theirs, found = timed(peer, sides)
        recall = len(found.merge(exact)) / len(exact)
        print(
            f"{peer.__name__}: {theirs:.0f} s with recall {recall:.1%}: "
            f"ours is {theirs / took:.0f} times as fast",
            flush=True,
        )
        require(peer is lsh_join or np.isclose(recall, 1, atol=1e-3), "the SQL join's lists")
