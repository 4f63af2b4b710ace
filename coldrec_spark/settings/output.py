"""Where a job's tables are."""

from __future__ import annotations

import os
import re
from typing import Any

from pydantic import model_validator

from coldrec_spark.errors import ConfigError
from coldrec_spark.settings.base import Settings


class Output(Settings):
    """Where the tables go. A plain string stands for `path`."""

    path: str | None = None
    """A folder or URI. Each table is a Delta table in a sub-folder."""
    database: str | None = None
    """A schema in Spark's catalog, in place of `path`. It is created if need be."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, given: Any) -> Any:
        given = {"path": given} if isinstance(given, str) else given
        if isinstance(given, dict):
            if bool(given.get("path")) == bool(given.get("database")):
                raise ValueError("give either `path` or `database`")
            if given.get("database") and not re.fullmatch(r"\w+(\.\w+)?", str(given["database"])):
                raise ValueError("`database` is `schema` or `catalog.schema`")
        return given

    def check_folder(self) -> None:
        """delta-rs would decode the name once too often, and then miss the tables' files."""
        path = self.path or ""
        folder = os.path.abspath(path) if path and not re.match(r"(?!file:)\w+://", path) else ""
        if found := re.search(r"%[0-9a-fA-F]{2}", folder):
            raise ConfigError(
                f"The output {folder} has '{found[0]}' in its path, so only Spark could read it. "
                "Choose a folder without that, and move any tables there."
            )

    def where(self, table: str) -> str:
        if self.database:
            return f"{self.database}.{table}"
        return f"{str(self.path).rstrip('/')}/{table}"
