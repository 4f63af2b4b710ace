"""Whole cross-domain jobs on 5 million ratings: `lcca` against Spark's ALS, and `hybrid`."""

from __future__ import annotations

import sys
from pathlib import Path

import measure
from generators import GROUPS, cross_domain_config

USERS, K = 100_000, 30


def peer(folder: Path) -> None:
    """ALS at rank 64 on both domains, then `recommendForAllUsers`. It stores nothing."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import functions as F

    from coldrec_spark.engine import session

    spark = session.start("ALS")
    number = [F.substring(name, 2, 12).cast("int") for name in ("user_id", "item_id")]
    source, target = (
        spark.read.parquet(str(folder / f"{name}.parquet")).select(
            number[0].alias("user"), (number[1] * 2 + side).alias("item"), "rating"
        )
        for side, name in enumerate(("source", "target"))
    )
    model = (
        ALS(rank=64, seed=0)
        .setNumBlocks(spark.sparkContext.defaultParallelism)
        .fit(source.union(target))
    )
    model.recommendForAllUsers(K).write.format("noop").mode("overwrite").save()
    assert spark._jvm
    print(
        "ALS had", spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().toString(), file=sys.stderr
    )


def check(output: Path) -> None:
    lists = measure.read(output / "user_recommendations", ["user_id", "item_id"])
    user, item = (lists[name].str[1:].astype(int) % GROUPS for name in lists.columns)
    print(f"{(user == item).mean():.1%} of the rows are from the user's planted group")
    measure.require((user == item).mean() > 0.8 and len(lists) > 0.99 * USERS * K, "lists")


if __name__ == "__main__":
    config = cross_domain_config(measure.FOLDER / "ratings-5m", USERS, 5_000_000, 20_000, 10_000)
    if sys.argv[1:] == ["peer"]:
        peer(config.parent)
        sys.exit()
    lcca, output = measure.job(config, "lcca")
    check(output)
    als = measure.process(__file__, "peer").seconds
    print(f"ALS: {als:.0f} s. lcca is {als / lcca.seconds:.2f} times as fast", flush=True)
    hybrid, output = measure.job(config, "hybrid")
    check(output)
    print(f"hybrid takes {hybrid.seconds / lcca.seconds:.2f} times lcca's time", flush=True)
