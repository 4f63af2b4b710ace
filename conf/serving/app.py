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
    return JSONResponse({"detail": str(error)}, 422)


@app.post("/for-user")
def for_user(asked: UserQuestion) -> dict[str, Any]:
    found = scorer.for_user(
        asked.history, asked.fields, asked.k, exclude=asked.exclude, only=asked.only
    )
    return {"items": found, "run_id": found.run_id, "unknown_ids": found.unknown_ids}


@app.post("/for-item")
def for_item(asked: Question) -> dict[str, Any]:
    found = scorer.for_item(asked.fields, asked.k, exclude=asked.exclude, only=asked.only)
    return {"items": found, "run_id": found.run_id}
