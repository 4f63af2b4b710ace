"""The weights of Spark ML's IDF model, as an array. `model.idf` would come number by number."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.feature import IDFModel
from pyspark.ml.functions import array_to_vector
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from coldrec_spark.engine.kind import is_connect
from coldrec_spark.kernels.arrays import Array, flatten


def weights_of(spark: SparkSession, model: IDFModel, buckets: int) -> Array:
    """Bring the model's weights to the driver, in 8 bytes for each bucket."""
    if is_connect(spark):  # weighing a vector of ones gives them through Arrow
        ones = array_to_vector(F.array_repeat(F.col("id") + 1.0, buckets))
        weighed = model.transform(spark.range(0, 1, 1, 1).select(ones.alias(model.getInputCol())))
        values = F.unwrap_udt(F.col(model.getOutputCol()))["values"]
        return np.asarray(flatten(weighed.select(values).toArrow()[0])[1])
    # They are mostly one value, so they cross Py4J compressed, which saves half of the stage.
    jvm: Any = spark._jvm
    fitted: Any = model._java_obj
    packed = bytes(jvm.org.xerial.snappy.Snappy.compress(fitted.idf().toArray()))
    return np.frombuffer(pa.decompress(packed, 8 * buckets, "snappy"), np.float64)
