"""A config as it is being written, with its evidence in comments and its gaps marked."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coldrec_spark.columns import loosely
from coldrec_spark.commands.init import values
from coldrec_spark.commands.init.tables import InputTable
from coldrec_spark.settings.source import GAP

_RESERVED = ("yes", "no", "on", "off", "true", "false", "null", "y", "n")


@dataclass
class Draft:
    folder: Path
    """Where the config will lie, and its paths start."""
    unused: dict[str, str]
    """Why each file is left out."""
    lines: list[str] = field(default_factory=list)
    used: set[InputTable] = field(default_factory=set)
    gaps: list[str] = field(default_factory=list)
    last_day: str | None = None
    """Of data that ended long ago."""

    @property
    def text(self) -> str:
        top = ["# Guessed from a sample of each file: read it, then run `coldrec check` on it."]
        left = [_comment(f"Not used: {name}: {why}") for name, why in self.unused.items()]
        return "\n".join([*top, *self.lines, *left, ""])

    def add(self, key: str, value: object = None, note: str = "", depth: int = 0) -> None:
        line = f"{'  ' * depth}{as_yaml(key)}:{'' if value is None else f' {as_yaml(value)}'}"
        self.lines.append(f"{line}  {_comment(note)}" if note else line)

    def note(self, text: str, depth: int = 0) -> None:
        self.lines.append("  " * depth + _comment(text))

    def gap(self, what: str, table: InputTable, among: Sequence[str], depth: int = 0) -> str:
        choices = ", ".join(list(among or table.sample.columns)[:12])
        self.gaps.append(f"{what} in {table.sample.name}")
        self.note(
            f"{GAP}: which column of {table.sample.name} holds {what}? Perhaps: {choices}", depth
        )
        return GAP

    def source(
        self,
        key: str,
        table: InputTable,
        columns: Mapping[str, str | None],
        depth: int = 0,
        **more: object,
    ) -> None:
        """An optional column that is None is switched off, if the file has values under its
        name."""
        self.used.add(table)
        own = {loosely(name) for name, cells in table.filled.items() if cells}
        mapped = {
            ours: theirs
            for ours, theirs in columns.items()
            if ours == "basket_id"
            or (loosely(theirs) != loosely(ours) if theirs else loosely(ours) in own)
        }
        dated = [name for name in columns.values() if name in table.dated]
        pattern = values.date_format(table.filled[dated[0]]) if dated else None
        settings = {"columns": mapped, **table.sample.settings, "date_format": pattern, **more}
        settings = {name: value for name, value in settings.items() if value}
        path = self._path(table.sample.paths)
        self.add(key, None if settings else path, depth=depth)
        for name, value in ({"path": path, **settings} if settings else {}).items():
            self.add(name, value, depth=depth + 1)

    def _path(self, paths: list[Path]) -> str:
        """One path, or a glob that matches just these, and later files like them if it can."""
        if len(paths) == 1:
            return self._written(paths[0], paths[0].is_absolute())
        root = Path(os.path.commonpath([path.absolute() for path in paths]))
        names = [str(path.absolute().relative_to(root)) for path in paths]
        start = re.sub(r"[\d_-]*\d[\d_-]*$", "", _shared_start(names))
        end = _shared_start(["".join(path.suffixes[-2:])[::-1] for path in paths])[::-1]
        start, end = (re.sub(r"([*?\[\]{},])", "?", part) for part in (start, end))
        globs = (f"{start}*{end}", f"{start}[0-9]*{end}")
        whole = {root / name for name in names}
        fitting = (g for g in globs if {p for p in root.glob(g) if p.name[0] not in "._"} == whole)
        listed = ",".join(re.sub(r"[*\[\]{},]", "?", name) for name in names)
        return self._written(root / next(fitting, f"{{{listed}}}"), paths[0].is_absolute())

    def _written(self, path: Path, was_absolute: bool) -> str:
        """From the config's folder, unless it lies elsewhere and was given in full."""
        relative = os.path.relpath(path, self.folder)
        return str(path) if was_absolute and relative.startswith("..") else relative


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 - by characters, which is meant here


def _comment(text: str) -> str:
    return "# " + " ".join("".join(c if c.isprintable() else " " for c in text).split())


def as_yaml(value: object) -> str:
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{as_yaml(key)}: {as_yaml(inner)}" for key, inner in value.items())
            + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    is_plain = isinstance(value, str) and value.lower() not in _RESERVED
    if is_plain and re.fullmatch(r"(\.\.?/|[A-Za-z_])[\w./-]*|\d{4}-\d\d-\d\d", str(value)):
        return str(value)
    return json.dumps(value, ensure_ascii=False)
