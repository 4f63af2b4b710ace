"""Dataclasses of arrays as JSON and named blobs, and back. No pickles.

The names and fields of a `storable` class are part of the stored format.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pydantic import BaseModel

T = TypeVar("T")
_KINDS: dict[str, Any] = {}
_CSR = ("data", "indices", "indptr", "shape")


def storable(kind: type[T]) -> type[T]:
    _KINDS[kind.__name__] = kind
    return kind


class WithoutCaches:
    """A dataclass that is pickled with its fields alone, and so without its cached properties."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


def described(value: Any, name_of: Callable[[Any], str]) -> Any:
    """The value as JSON, in which each array stands by the name that `name_of` gives it."""

    def parts(named: Any) -> dict[str, Any]:
        return {name: described(inner, name_of) for name, inner in named}

    if isinstance(value, np.ndarray | pa.Array | pa.Table):
        return {"blob": name_of(value)}
    if isinstance(value, sp.csr_matrix):
        return {"csr": parts((name, getattr(value, name)) for name in _CSR)}
    if isinstance(value, BaseModel):
        return {"settings": type(value).__name__, "of": value.model_dump(mode="json")}
    if type(value).__name__ in _KINDS:
        named = ((field.name, getattr(value, field.name)) for field in fields(value))
        return {"class": type(value).__name__, "of": parts(named)}
    if isinstance(value, Mapping):
        return {"mapping": parts(value.items())}
    if isinstance(value, list | tuple):
        return [described(inner, name_of) for inner in value]
    return value.item() if isinstance(value, np.generic) else value


def restored(found: Any, blob: Callable[[str], Any], earlier: Mapping[str, Any]) -> Any:
    """The inverse of `described`. `earlier` makes the classes of an earlier format, by name."""

    def parts(named: Mapping[str, Any]) -> dict[str, Any]:
        return {name: restored(inner, blob, earlier) for name, inner in named.items()}

    match found:
        case {"blob": name}:
            return blob(name)
        case {"csr": named}:
            *arrays, shape = parts(named).values()
            return sp.csr_matrix(tuple(arrays), tuple(shape))
        case {"settings": name, "of": values}:
            return _KINDS[name].model_validate(values)
        case {"class": name, "of": named}:
            return (earlier.get(name) or _KINDS[name])(**parts(named))
        case {"mapping": named}:
            return parts(named)
        case list():
            return [restored(inner, blob, earlier) for inner in found]
    return found


def blob_names(text: str) -> list[str]:
    """The words of the arrays' names, in the JSON of what `described` gave."""
    return " ".join(re.findall(r'\{"blob": "([0-9a-f ]+)"\}', text)).split()


def to_bytes(value: Any) -> bytes:
    """In NumPy's own format, or as an Arrow stream. A lone array's column has no name."""
    file = io.BytesIO()
    if isinstance(value, np.ndarray):
        np.save(file, value, allow_pickle=False)
    else:
        table = value if isinstance(value, pa.Table) else pa.table({"": value})
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    return file.getvalue()


def from_bytes(data: bytes) -> Any:
    if data.startswith(b"\x93NUMPY"):
        return np.load(io.BytesIO(data), allow_pickle=False)
    table = pa.ipc.open_stream(data).read_all()
    return table[0].combine_chunks() if table.column_names == [""] else table
