"""Some rows of each of a user's inputs. Files that are parts of one input become one sample."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset

from coldrec_spark.commands.init.values import Value, is_date, is_number
from coldrec_spark.engine.files import File, unreadable
from coldrec_spark.errors import InputError
from coldrec_spark.inputs.header import SEPARATORS, read_rows
from coldrec_spark.inputs.listing import format_of
from coldrec_spark.inputs.text import decoded
from coldrec_spark.settings.source import Source

ROWS = 200_000
BYTES_A_ROW = 160
PARTS = 40
"""Of an input's files, this many are sampled."""
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SERIAL = re.compile(
    rf"[0-9a-f-]{{8,}}|\d+|(?<![a-z])({_MONTHS})(\w*(ary|ber)|ch|il|e|y|ust)?(?![a-z])"
)


@dataclass(frozen=True, eq=False)
class FileSample:
    paths: list[Path]
    columns: dict[str, list[Value]]
    is_whole: bool = True
    settings: dict[str, object] = field(default_factory=dict)
    """What the reader must be told, such as `encoding` or `names`."""
    has_end: bool = True
    """Whether it holds the last rows, which in a log are mostly the latest."""

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def name(self) -> str:
        more = f" and {len(self.paths) - 1:,} more" if len(self.paths) > 1 else ""
        return f"{self.paths[0].name}{more}"


def joined(parts: Sequence[FileSample]) -> FileSample:
    columns = {
        name: [value for part in parts for value in part.columns.get(name, [None] * part.rows)]
        for name in dict.fromkeys(name for part in parts for name in part.columns)
    }
    paths = [path for part in parts for path in part.paths]
    is_whole = all(part.is_whole for part in parts)
    return replace(parts[-1], paths=paths, columns=columns, is_whole=is_whole)


def sample_all(paths: Sequence[Path], encoding: str) -> tuple[list[FileSample], dict[str, str]]:
    """The samples, and why each other file cannot be used."""
    series: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        inside = (
            [entry for entry in sorted(path.iterdir()) if _is_data(entry)] if path.is_dir() else []
        )
        is_table = (path / "_delta_log").exists() or all(entry.is_dir() for entry in inside)
        for entry in [path] if is_table else inside:
            series[entry.parent, _SERIAL.sub("", entry.name.lower())].append(entry)
    samples, unused = [], {}
    for files in series.values():
        if re.search(r"(?i)readme|licen[cs]e|\.(md|ya?ml)$", files[0].name):
            unused[files[0].name] = "it holds no data."
            continue
        try:
            samples += _series(sorted(files), encoding)
        except InputError as error:
            if len(series) == 1 or files[0] in paths:
                raise
            unused[files[0].name] = str(error).partition("\n")[0]
    return samples, unused


def _is_data(path: Path) -> bool:
    return not path.name.startswith(("_", "."))


def _series(paths: list[Path], encoding: str) -> list[FileSample]:
    """Files whose names differ only in a date or a number are one input, if their columns agree."""
    chosen = _spread([path for path in paths if path.stat().st_size] or paths)
    parts = [_sample(path, encoding, ROWS // len(chosen)) for path in chosen]
    names = [{*part.columns} for part in parts]
    if len(paths) > 3 or min(names, key=len) == set.intersection(*names):
        return [_standing_for(paths, parts, len(paths))]
    return parts


def _standing_for(paths: list[Path], parts: list[FileSample], files: int) -> FileSample:
    whole = joined(parts)
    return replace(whole, paths=paths, is_whole=whole.is_whole and files <= PARTS)


def _spread(files: list[Path]) -> list[Path]:
    return sorted({files[at * (len(files) - 1) // (PARTS - 1)] for at in range(PARTS)})


def _sample(path: Path, encoding: str, rows: int) -> FileSample:
    if path.is_dir():
        found = [f for f in sorted(path.rglob("*")) if f.is_file() and f.stat().st_size]
        files = [f for f in found if all(map(_is_data, map(Path, f.relative_to(path).parts)))]
        if not files:
            raise InputError(f"{path} is an empty folder.")
        parts = [_sample(file, encoding, rows // min(PARTS, len(files))) for file in _spread(files)]
        return _standing_for([path], parts, len(files))
    source = Source(path=str(path), encoding=encoding)
    kind = format_of(File(path.as_posix(), 0, 0, False), source, str(path))
    size = max(1 << 17, rows * BYTES_A_ROW)
    try:
        if kind == "parquet":
            data = pyarrow.dataset.dataset(path, format="parquet")
            table = next(iter(data.head(min(rows, 100)).to_batches()), None)
            rows = min(rows, size * 100 // max(1, table.nbytes if table else 1))  # vectors are wide
            return _from_records(path, data.head(rows).to_pylist(), data.count_rows() <= rows)
        with pa.input_stream(path) as stream:
            head, tail = stream.read(size), b""
            if stream.seekable() and stream.size() > size and not encoding.startswith("utf-16"):
                stream.seek(max(size, stream.size() - size // 16))
                tail = stream.read().partition(b"\n")[2]
    except (OSError, pa.ArrowException) as error:
        raise unreadable(str(path), str(error)) from None
    text, is_whole = decoded(head, source, f"{path} (see --encoding)"), len(head) < size
    if re.match(r"\s*<(\?xml|rss|feed)\b", text):
        raise InputError(
            f"{path} is XML, which cannot be read. Export it as TSV, CSV or JSON Lines."
        )
    settings: dict[str, object] = {"encoding": encoding} if encoding != "utf-8" else {}
    end = tail.decode(encoding, "replace")
    if re.match(r'[\s\[]*\{\s*"', text):
        settings |= {} if kind == "json" else {"format": "jsonl"}
        end = "" if text.lstrip().startswith("[") else end
        sample = _from_records(path, [*_objects(text), *_objects(end)], is_whole)
    else:
        sample = _delimited(path, text if is_whole else text.rpartition("\n")[0] or text, end)
    settings |= sample.settings
    return replace(sample, is_whole=is_whole, has_end=is_whole or bool(end), settings=settings)


def _objects(text: str) -> Iterator[dict[str, object]]:
    """Those of JSON Lines or of an array, as far as the text holds whole ones."""
    decoder, start, at = json.JSONDecoder(), re.compile(r"[\s,\[]*(?=\{)"), 0
    with suppress(ValueError):
        while found := start.match(text, at):
            record, at = decoder.raw_decode(text, found.end())
            yield record


def _from_records(path: Path, records: list[dict[str, object]], is_whole: bool) -> FileSample:
    flat = [dict(_flat(record, "")) for record in records]
    filled = Counter(name for record in flat for name in record)
    names = [name for name, count in filled.items() if "." not in name or count > len(flat) / 10]
    if not names:
        raise InputError(f"{path} has no rows that can be read.")
    columns = {name: [record.get(name) for record in flat] for name in names}
    return FileSample([path], columns, is_whole, has_end=is_whole)


def _flat(value: object, name: str) -> Iterator[tuple[str, Value]]:
    """Under dotted names. Of a list of objects, the first stands for all."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{name}.{key}" if name else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from _flat(value[0], name)
    elif isinstance(value, list) and value and isinstance(value[0], list):
        yield from _flat([part for inner in value for part in inner or ()], name)
    elif isinstance(value, list):
        yield name, tuple(part if isinstance(part, float) else str(part) for part in value) or None
    elif value is not None and value == value:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        yield name, (text.removesuffix(".0") if isinstance(value, float) else text) or None


def _delimited(path: Path, text: str, end: str) -> FileSample:
    def rows_of(separator: str, escape: bool, size: int) -> list[list[str]]:
        own = text[:size].replace('\\"', '""') if escape else text[:size]
        return [row for row in read_rows(own, separator, count=len(own)) if any(row)]

    def shape(rows: list[list[str]]) -> tuple[bool, float, int]:
        width, count = Counter(map(len, rows)).most_common(1)[0]
        return width > 1, round(count / len(rows), 1), width

    if not text.strip(' \t\r\n,;|"'):
        raise InputError(f"{path} is empty.")
    separator = max((*SEPARATORS, "::"), key=lambda mark: shape(rows_of(mark, False, 1 << 16)))
    rows = rows_of(separator, False, len(text))
    width, options = shape(rows)[2], {"sep": separator} if separator == "::" else {}
    rows = [row for row in rows if len(row) == width]
    if '\\"' in text:
        escaped = [row for row in rows_of(separator, True, len(text)) if len(row) == width]
        if len(escaped) > len(rows):
            rows, options = escaped, options | {"escape": "\\"}
    rows = rows[next((at for at, row in enumerate(rows) if sum(map(bool, row)) > width / 2), 0) :]
    settings: dict[str, object] = {"options": options} if options else {}
    if any(is_number(cell) or is_date(cell) for cell in rows[0]):
        settings["names"] = header = [f"column_{at + 1}" for at in range(width)]
    else:
        header, *rows = rows
    if not rows or (width == 1 and " " in header[0] and len(header[0]) > 30):
        raise InputError(f"{path} holds no table with rows.")
    rows += [row for row in read_rows(end, separator, count=len(end)) if len(row) == width]
    columns: dict[str, list[Value]] = {
        name: [row[at] or None for row in rows] for at, name in enumerate(header) if name
    }
    return FileSample([path], columns, settings=settings)
