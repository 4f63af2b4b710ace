import pytest
from helpers import SMALL_SESSION
from hypothesis import settings

from coldrec_spark.engine import session
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels import switch

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    properties = {
        **SMALL_SESSION,
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    started = session.start("tests", properties)
    yield started
    started.stop()


@pytest.fixture
def engine(spark):
    return Engine(spark)


@pytest.fixture(autouse=True)
def fast_kernel():
    switch.use("numba")
