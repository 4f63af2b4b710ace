import os
from pathlib import Path
from unittest.mock import patch

# Before Numba loads, here and in Spark's workers. Its cache does not know of bounds checks.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / ".checked_kernel_cache")
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
from helpers import SMALL_SESSION
from hypothesis import settings

from coldrec_spark.engine import session
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels import switch

SECOND_LANE = ("test_connect", "test_processes", "test_released_outputs", "test_time")

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A warm session keeps only one core busy, so two processes share the tests, about evenly."""
    for item in items:
        is_second = item.path.parent.name == "plain" or item.path.stem in SECOND_LANE
        item.add_marker(pytest.mark.xdist_group("second" if is_second else "first"))


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    properties = {
        **SMALL_SESSION,
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    # This JVM plans queries for ten minutes, so compiling the planner early pays.
    options = [option for option in session._JAVA_OPTIONS if not option.startswith("-XX:Tier")]
    with patch.object(session, "_JAVA_OPTIONS", options):
        started = session.start("tests", properties)
    yield started
    started.stop()


@pytest.fixture
def engine(spark):
    return Engine(spark)


@pytest.fixture(autouse=True)
def fast_kernel():
    switch.use("numba")
