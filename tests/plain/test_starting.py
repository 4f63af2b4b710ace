"""What happens before Spark runs."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from coldrec_spark.engine import session, stack


@pytest.mark.parametrize("master", ["local[2,3]", "local[*, 2]", "local-cluster[2,1,1024]", "yarn"])
def test_a_master_that_retries_tasks_keeps_spark_s_sort_before_a_repartition(master):
    assert session.without_retries(master) == {}
    assert all(map(session.without_retries, (None, "local", "local[*]", "local[4]")))


def test_two_first_runs_at_once_fetch_the_jars_once(tmp_path, monkeypatch):
    fetches = []

    def slow_fetch(wanted, properties, folder):
        fetches.append(wanted)
        time.sleep(0.2)
        folder.mkdir(exist_ok=True)
        (folder / "one.jar").touch()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("COLDREC_JARS", raising=False)
    monkeypatch.setattr(stack, "fetch", slow_fetch)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(stack.jars, [{}, {}])
    assert len(fetches) == len(first) == 1 and first == second
