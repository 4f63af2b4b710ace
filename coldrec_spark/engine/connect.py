"""A session on a Spark Connect server. The client needs no Java."""

from __future__ import annotations

from functools import cache

from pyspark.sql import SparkSession

from coldrec_spark.engine import stack
from coldrec_spark.errors import ColdrecError, ConfigError

ANSWER_SECONDS = 15


@cache
def session_at(url: str) -> SparkSession:
    """Spark's client would try an absent server for ten minutes, so the channel is tried first."""
    try:
        import grpc
        from pyspark.sql.connect.client import DefaultChannelBuilder
    except ImportError as error:
        raise ConfigError("Spark Connect needs coldrec's `connect` extra.") from error
    try:
        builder = DefaultChannelBuilder(url)
    except ValueError:
        raise ConfigError(
            "spark.remote and SPARK_REMOTE take a URL like sc://HOST:15002."
        ) from None
    try:
        with builder.toChannel() as channel:
            grpc.channel_ready_future(channel).result(ANSWER_SECONDS)
    except grpc.FutureTimeoutError:
        raise ColdrecError(f"No Spark Connect server answers at {builder.endpoint}.") from None
    spark = SparkSession.builder.remote(url).getOrCreate()
    stack.spark_minor(spark.version)
    return spark
