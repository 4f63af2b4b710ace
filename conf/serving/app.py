"""An HTTP service around the Scorer. Copy it, and add your own authentication.

    COLDREC_OUTPUT=out/personal uvicorn app:app --app-dir conf/serving --host 127.0.0.1

COLDREC_OUTPUT             an output, or several by name: home=out/personal,beside=out/items
COLDREC_REFRESH_SECONDS    how often to look for a new run
REDIS_URL                  with several workers: the server whose stream tells each of them of
                           the events and the items that any of them was sent
"""

import json
import logging
import os
import re
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from coldrec_spark import InputError, Scorer

REFRESH_SECONDS = float(os.environ.get("COLDREC_REFRESH_SECONDS", 60))
STREAM, STREAM_LENGTH = "coldrec:changes", 1_000_000
"""A worker that starts reads the whole stream, so it should reach back to the last run."""


def load_scorers(outputs: str) -> dict[str, Scorer]:
    """A lone output needs no name. `#personal` after a path chooses one of its jobs."""
    found = {}
    for entry in re.split(r",(?=[\w-]+=)", outputs):
        named = re.fullmatch(r"(?:([\w-]+)=)?(.+?)(?:#(items|personal|cross_domain))?", entry)
        if named is None:
            raise SystemExit("COLDREC_OUTPUT must name an output.")
        name, path, job = named.groups()
        found[name or "default"] = Scorer.load(path, job=job)
    return found


scorers = load_scorers(os.environ["COLDREC_OUTPUT"])
stopped = threading.Event()
stream: Any = None
if url := os.environ.get("REDIS_URL"):
    import redis

    stream = redis.Redis.from_url(url, decode_responses=True)


class Question(BaseModel, extra="forbid"):
    fields: dict[str, Any] = {}
    as_of: str | None = None


class ListQuestion(Question):
    k: int | None = None
    exclude: list[str | int] = []
    only: list[str | int] | None = None
    where: dict[str, Any] = {}


class OfUser(BaseModel):
    history: list[Any] | dict[str, list[Any]] = []
    user_id: str | int | None = None


class ShelvesQuestion(ListQuestion, OfUser):
    pass


class UserQuestion(ShelvesQuestion):
    offset: int = 0


class ItemQuestion(ListQuestion):
    history: list[Any] | None = None
    offset: int = 0


class RankQuestion(Question, OfUser):
    item_ids: list[str | int]


class Rows(BaseModel, extra="forbid"):
    rows: list[dict[str, Any]]


def keep_fresh() -> None:
    while not stopped.wait(REFRESH_SECONDS):
        for scorer in scorers.values():
            try:
                scorer.refresh()
            except Exception:
                logging.exception("Run %s goes on answering.", scorer.run_id)


def follow_the_stream() -> None:
    """A change that comes twice, as it does to the worker that was sent it, counts once."""
    last = "0"
    while not stopped.is_set():
        try:
            found = stream.xread({STREAM: last}, count=1000, block=1000)
            for number, change in found[0][1] if found else ():
                last = number
                rows = json.loads(change["rows"])
                if change["kind"] == "events":  # one without a time is as old as its entry
                    rows = [{"time": int(number.split("-")[0]) / 1000, **row} for row in rows]
                apply(change["name"], change["kind"], rows)
        except (InputError, KeyError) as error:
            logging.warning("A change in the stream does not fit this service: %s", error)
        except Exception:
            logging.exception("The stream cannot be read.")
            stopped.wait(1)


def apply(name: str, kind: str, rows: list[dict[str, Any]]) -> None:
    if kind == "events":
        scorers[name].observe(rows)
    else:
        scorers[name].add_items(rows)


def tell_all_workers(name: str, kind: str, rows: list[dict[str, Any]]) -> None:
    apply(name, kind, rows)  # first here, so that bad rows are refused and go no further
    if stream:
        change = {"name": name, "kind": kind, "rows": json.dumps(rows)}
        stream.xadd(STREAM, change, maxlen=STREAM_LENGTH)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    for work in (keep_fresh, follow_the_stream) if stream else (keep_fresh,):
        threading.Thread(target=work, daemon=True).start()
    yield
    stopped.set()


def chosen(request: Request) -> str:
    """The name in the path, or else the first one."""
    name: str = request.path_params.get("name") or next(iter(scorers))
    if name not in scorers:
        raise HTTPException(404, f"The names are {', '.join(scorers)}.")
    return name


def titled(name: str, found: list[Any]) -> list[dict[str, Any]]:
    titles = scorers[name].titles(entry.item_id for entry in found)
    return [{**vars(entry), "title": title} for entry, title in zip(found, titles, strict=True)]


def answer(name: str, found: Any) -> dict[str, Any]:
    return {"items": titled(name, found), "run_id": found.run_id, "unknown_ids": found.unknown_ids}


Name = Annotated[str, Depends(chosen)]
routes = APIRouter()


@routes.post("/for-user")
def for_user(name: Name, asked: UserQuestion) -> dict[str, Any]:
    return answer(name, scorers[name].for_user(**dict(asked)))


@routes.post("/for-item")
def for_item(name: Name, asked: ItemQuestion) -> dict[str, Any]:
    arguments = dict(asked)
    return answer(name, scorers[name].for_item(arguments.pop("fields"), **arguments))


@routes.post("/rank")
def rank(name: Name, asked: RankQuestion) -> dict[str, Any]:
    return answer(name, scorers[name].rank(**dict(asked)))


@routes.post("/shelves")
def shelves(name: Name, asked: ShelvesQuestion) -> dict[str, Any]:
    page = scorers[name].shelves(**dict(asked))
    return {
        "shelves": [{"name": shelf.name, "items": titled(name, shelf.items)} for shelf in page],
        "run_id": page[0].items.run_id if page else scorers[name].run_id,
    }


@routes.post("/observe", status_code=204)
def observe(name: Name, events: Rows) -> None:
    tell_all_workers(name, "events", events.rows)


@routes.post("/add-items", status_code=204)
def add_items(name: Name, items: Rows) -> None:
    tell_all_workers(name, "items", items.rows)


app = FastAPI(lifespan=lifespan)
app.include_router(routes)
app.include_router(routes, prefix="/{name}")


@app.get("/health")
def health() -> dict[str, Any]:
    runs = {name: {"job": own.job, "run_id": own.run_id} for name, own in scorers.items()}
    return {"worker": os.getpid(), "runs": runs}


@app.exception_handler(InputError)
def bad_input(_: Request, error: InputError) -> JSONResponse:
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 422)


@app.exception_handler(RequestValidationError)
def bad_question(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the value, and fails on one that JSON cannot hold."""
    causes = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return bad_input(request, InputError("; ".join(causes)))
