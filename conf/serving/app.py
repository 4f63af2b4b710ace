"""An HTTP service around the Scorer. Copy it, and add your own authentication.

COLDREC_OUTPUT=out/personal uvicorn app:app --app-dir conf/serving --host 127.0.0.1
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from coldrec_spark import InputError, Scorer

REFRESH_SECONDS = float(os.environ.get("COLDREC_REFRESH_SECONDS", 60))
scorer = Scorer.load(os.environ["COLDREC_OUTPUT"])


class Question(BaseModel, extra="forbid"):
    fields: dict[str, Any] = {}
    k: int | None = None
    exclude: list[str | int] = []
    only: list[str | int] | None = None
    where: dict[str, Any] = {}

    @property
    def limits(self) -> dict[str, Any]:
        return {"k": self.k, "exclude": self.exclude, "only": self.only, "where": self.where}


class UserQuestion(Question):
    history: list[Any] | dict[str, list[Any]] = []


async def keep_fresh() -> None:
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        try:
            await asyncio.to_thread(scorer.refresh)
        except Exception:
            logging.exception("Run %s goes on answering.", scorer.run_id)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    refreshing = asyncio.create_task(keep_fresh())
    yield
    refreshing.cancel()


app = FastAPI(lifespan=lifespan)


@app.exception_handler(InputError)
def bad_input(_: Request, error: InputError) -> JSONResponse:
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 422)


@app.exception_handler(RequestValidationError)
def bad_question(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the value, and fails on one that JSON cannot hold."""
    causes = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
    return bad_input(request, InputError("; ".join(causes)))


@app.post("/for-user")
def for_user(asked: UserQuestion) -> dict[str, Any]:
    found = scorer.for_user(asked.history, asked.fields, **asked.limits)
    return {"items": found, "run_id": found.run_id, "unknown_ids": found.unknown_ids}


@app.post("/for-item")
def for_item(asked: Question) -> dict[str, Any]:
    found = scorer.for_item(asked.fields, **asked.limits)
    return {"items": found, "run_id": found.run_id}
