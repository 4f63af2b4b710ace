"""The examples in conf/serving, against real servers on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import redis
from connect_server import HOST, free_port, wait_for
from helpers import by_key, coldrec, published

from coldrec_spark import Scorer

EXAMPLES = Path(__file__).parents[2] / "conf" / "serving"
REDIS = shutil.which("redis-server") or shutil.which("valkey-server")


@contextmanager
def listening(*command, **variables):
    port = free_port()
    with subprocess.Popen([*command, "--port", str(port)], env=os.environ | variables) as server:
        try:
            wait_for(port)
            yield port
        finally:
            server.terminate()


def test_the_http_service_answers_without_java_and_takes_up_a_new_run(ran, tmp_path):
    (live := tmp_path / "live").symlink_to(ran("lcca") / "out")
    history = {"books": ["the-golden-alibi", "unheard-of"]}
    command = [sys.executable, "-m", "uvicorn", "app:app", "--app-dir", EXAMPLES, "--host", HOST]
    variables = {"COLDREC_OUTPUT": str(live), "COLDREC_REFRESH_SECONDS": "0.1", "PATH": ""}
    with (
        listening(*command, **variables, JAVA_HOME="") as port,
        httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False) as client,
    ):
        for name in ("lcca", "films"):
            expected = Scorer.load(ran(name) / "out").for_user(history, k=3)
            (tmp_path / "next").symlink_to(ran(name) / "out")
            (tmp_path / "next").replace(live)
            for _ in range(300):
                found = client.post("/for-user", json={"history": history, "k": 3}).json()
                if found["run_id"] == expected.run_id:
                    break
                time.sleep(0.1)
            assert found == {
                "items": [vars(one) for one in expected],
                "run_id": expected.run_id,
                "unknown_ids": ["unheard-of"],
            }
        refused = client.post("/for-item", json={"fields": {"title": "Compost"}})
        assert refused.status_code == 422 and "call for_user" in refused.json()["detail"]
        for body in ('{"k": NaN}', '{"exclude": ["\\ud800"]}', '{"where": {"studo": 1}}'):
            asked = {"content": body, "headers": {"content-type": "application/json"}}
            assert client.post("/for-user", **asked).status_code == 422
        found = client.post("/for-user", json={"history": history, "where": {"studio": 3}}).json()
        assert len(found["items"]) == 1  # of one studio, by `rules.group`


@pytest.mark.skipif(not REDIS, reason="needs redis-server or valkey-server; .ci/run installs one")
def test_redis_readers_see_one_whole_export_or_the_other(ran, tmp_path):
    exports = {name: tmp_path / f"{name}.jsonl" for name in ("cosine", "personal")}
    for name, path in exports.items():
        assert coldrec("export", ran(name) / "job.yaml", path) == 0
    talks = by_key(published(ran("cosine") / "out/item_recommendations"))
    viewers = by_key(published(ran("personal") / "out/personal_recommendations"))
    lines = "".join(f'{{"user_id":"u{n}","items":[]}}\n' for n in range(1500))
    (tmp_path / "cut.jsonl").write_text(lines[:-9])
    (tmp_path / "empty.jsonl").touch()

    with listening(REDIS, "--bind", HOST, "--save", "", "--dir", tmp_path) as port:
        server = redis.Redis(HOST, port, decode_responses=True)

        def held():
            rows = server.hgetall("lists").items()
            return {key: [one["item_id"] for one in json.loads(row)["items"]] for key, row in rows}

        def load(path, *allowed):
            command = [sys.executable, EXAMPLES / "load_redis.py", path, "lists"]
            variables = os.environ | {"REDIS_URL": f"redis://{HOST}:{port}"}
            with subprocess.Popen(command, env=variables) as loader:
                while loader.poll() is None:
                    assert held() in allowed
            return loader.returncode, held()

        assert load(exports["cosine"], {}, talks) == (0, talks)
        assert load(exports["personal"], talks, viewers) == (0, viewers)
        assert load(tmp_path / "cut.jsonl", viewers) == (1, viewers)
        assert server.keys() == ["lists"] and server.ttl("lists") == -1
        assert load(tmp_path / "empty.jsonl", viewers, {}) == (0, {})
