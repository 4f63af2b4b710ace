"""What test_connect.py runs in a client that has no Java: every command, and the Python API."""

import json
import shutil
import sys

import numpy as np
from helpers import coldrec
from pyspark.sql import SparkSession

from coldrec_spark import CrossDomainRecommender
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.settings.base import EngineSettings

assert shutil.which("java") is None
for words, status in json.loads(sys.argv[1]):
    assert coldrec(*words) == status, words

spark = SparkSession.getActiveSession()
books = spark.read.csv(f"{sys.argv[2]}/books.csv", header=True).where("user_id = 'u0'")
loaded = CrossDomainRecommender.load(spark, f"{sys.argv[2]}/cross_domain-connect")
assert loaded.recommend({"books": books}).where("origin = 'model'").count() == 4

# 160 MB each way, which is above gRPC's limit on a message; and sums by range on the executors.
large = np.arange(20_000_000.0)
for tasks, sent in ((1, large), (6, large[:9])):
    engine = Engine(spark, EngineSettings(partitions=tasks))
    blocks = Blocks.pack(engine, spark.range(20), "id", 160, len)
    assert np.array_equal(blocks.sum(lambda rows, values: (rows * values,), sent)[0], 20 * sent)
