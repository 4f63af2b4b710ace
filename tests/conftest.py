import pytest
from hypothesis import settings

from coldrec_spark.engine import session
from coldrec_spark.engine.work import Work

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    properties = {
        "spark.master": "local[2]",
        "spark.driver.memory": "3g",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        # Nothing may depend on the session's zone.
        "spark.sql.session.timeZone": "America/Los_Angeles",
        # Tiny data: generating and compiling code for each plan would be most of the time.
        "spark.sql.codegen.wholeStage": "false",
    }
    started = session.start("tests", properties)
    yield started
    started.stop()


@pytest.fixture
def work(spark):
    return Work(spark)
