"""The examples in conf/serving, against real servers on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import redis
from connect_server import HOST, free_port, wait_for
from helpers import by_key, coldrec, ids, published

from coldrec_spark import Scorer

EXAMPLES = Path(__file__).parents[2] / "conf" / "serving"
REDIS = shutil.which("redis-server") or shutil.which("valkey-server")
needs_redis = pytest.mark.skipif(
    not REDIS, reason="needs redis-server or valkey-server; .ci/run installs one"
)


@contextmanager
def listening(*command, **variables):
    port = free_port()
    with subprocess.Popen([*command, "--port", str(port)], env=os.environ | variables) as server:
        try:
            wait_for(port)
            yield port
        finally:
            server.terminate()


def titled(scorer, found):
    titles = scorer.titles(ids(found))
    assert all(titles)
    return [vars(entry) | {"title": title} for entry, title in zip(found, titles, strict=True)]


def until(holds):
    for _ in range(600):
        if holds():
            return
        time.sleep(0.05)
    raise AssertionError("It did not happen within half a minute.")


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
            scorer = Scorer.load(ran(name) / "out")
            expected = scorer.for_user(history, k=3)
            (tmp_path / "next").symlink_to(ran(name) / "out")
            (tmp_path / "next").replace(live)
            for _ in range(300):
                found = client.post("/for-user", json={"history": history, "k": 3}).json()
                if found["run_id"] == expected.run_id:
                    break
                time.sleep(0.1)
            assert found == {
                "items": titled(scorer, expected),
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


@needs_redis
def test_two_workers_serve_two_jobs_and_both_follow_events_and_items(ran, tmp_path):
    outputs = {"home": ran("personal") / "out", "beside": ran("hybrid") / "out"}
    home, beside = map(Scorer.load, outputs.values())
    command = [sys.executable, "-m", "uvicorn", "app:app", "--app-dir", EXAMPLES, "--host", HOST]
    with ExitStack() as stack:
        port = stack.enter_context(
            listening(REDIS, "--bind", HOST, "--save", "", "--dir", tmp_path)
        )
        variables = {
            "COLDREC_OUTPUT": f"home={outputs['home']}#personal,beside={outputs['beside']}",
            "REDIS_URL": f"redis://{HOST}:{port}",
        }
        options = [
            "--workers",
            "2",
            "--timeout-keep-alive",
            "300",
            "--timeout-worker-healthcheck",
            "60",
        ]
        port = stack.enter_context(listening(*command, *options, **variables))
        workers = {}

        def meets_both():
            """A connection stays with the worker that accepted it."""
            client = httpx.Client(
                base_url=f"http://{HOST}:{port}",
                trust_env=False,
                timeout=90,
                limits=httpx.Limits(keepalive_expiry=300),
            )
            workers.setdefault(stack.enter_context(client).get("/health").json()["worker"], client)
            return len(workers) == 2

        def all_answer(path, asked, scorer, expected):
            answers = [client.post(path, json=asked).json() for client in workers.values()]
            return all(found.get("items") == titled(scorer, expected) for found in answers)

        until(meets_both)
        client, history = next(iter(workers.values())), ["talk-001", "talk-002"]
        asked = {"history": history, "user_id": "nobody", "k": 3, "offset": 1}
        assert all_answer("/for-user", asked, home, home.for_user(**asked))
        asked = {"history": history, "item_ids": ["talk-005", "talk-004", "talk-210"]}
        assert all_answer("/home/rank", asked, home, home.rank(**asked))
        row = {"item_id": "talk-003", "title": "Compost"}
        expected = beside.for_item(row, history=history)
        assert all_answer("/beside/for-item", {"fields": row, "history": history}, beside, expected)
        assert client.post("/home/shelves", json={"history": history}).json()["shelves"] == [
            {"name": shelf.name, "items": titled(home, shelf.items)}
            for shelf in home.shelves(history)
        ]

        items = [{"item_id": "late", "title": "Breaking", "published": "2025-06-30"}]
        events = [{"user_id": n, "item_id": "late", "time": "2025-07-01T08:00"} for n in range(500)]
        for sent_to, path, rows in zip(
            workers.values(), ("add-items", "observe"), (items, events), strict=True
        ):
            assert sent_to.post(f"/home/{path}", json={"rows": rows}).status_code == 204
        home.add_items(items)
        home.observe(events)
        expected = home.for_user()
        assert ids(expected)[0] == "late"
        until(lambda: all_answer("/home/for-user", {}, home, expected))

        refused = client.post("/home/observe", json={"rows": [{"item_id": "late"}]})
        assert refused.status_code == 422 and "user_id" in refused.json()["detail"]
        assert client.post("/beside/shelves", json={}).status_code == 422
        assert client.post("/away/for-user", json={}).status_code == 404


@needs_redis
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
