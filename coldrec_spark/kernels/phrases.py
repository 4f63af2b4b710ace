"""From contributions to short phrases, a whole batch at a time."""

from __future__ import annotations

from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.arrays import Array, ends_of, fixed, lists


class Phrase(NamedTuple):
    texts: pa.Array
    said: Array
    """For each row, the place of its text, or -1 where the phrase is not said."""
    sizes: Array | None = None
    """How much it adds to each row's score. The largest is said first, after those with none."""

    @property
    def holds(self) -> Array:
        return self.said >= 0

    def only(self, rows: Array) -> Phrase:
        return Phrase(self.texts, np.where(rows, self.said, -1), self.sizes)

    def sized(self, sizes: Array) -> Phrase:
        return Phrase(self.texts, self.said, sizes)

    def of(self, rows: Array, count: int) -> Phrase:
        """The phrase for `count` rows, of which ours are these."""
        said = np.full(count, -1, np.int32)
        said[rows] = self.said
        return Phrase(self.texts, said)


def said_if(holds: Array, text: str) -> Phrase:
    return Phrase(_one(text), np.subtract(holds, 1, dtype=np.int32))


def naming(opening: str, names: pa.Array, codes: Array) -> Phrase:
    """For each row of codes, the opening and the distinct names. A code of -1 names nothing."""
    if codes.max(initial=-1) < 0:
        return Phrase(_one(""), np.full(len(codes), -1, np.int32))
    if not switch.uses_numba or names.type != pa.string():
        return plain_naming(opening, names, codes)
    _, offsets, letters = names.buffers()
    starts = np.frombuffer(offsets, np.int32)[names.offset :]
    words = (_read_only(starts), _read_only(np.frombuffer(letters or b"", np.uint8)))
    start, said = np.frombuffer(opening.encode(), np.uint8), np.empty(len(codes), np.int32)
    ends, texts = _write(start, words, len(names), fixed(codes, np.int32), said)
    if ends[-1] >= 2**31:
        raise MemoryError("A batch's reasons cannot take over 2 GB.")
    buffers = pa.py_buffer(ends.astype(np.int32)), pa.py_buffer(texts)
    return Phrase(pa.StringArray.from_buffers(len(ends) - 1, *buffers), said)


def _read_only(values: Array) -> Array:
    """So that there is one compiled form."""
    values.flags.writeable = False
    return values


@switch.compiled_if_used
def _write(
    opening: Array, names: tuple, count: int, codes: Array, said: Array
) -> tuple[Array, Array]:
    """The offsets and the bytes of the texts. Where a row has one name, equal rows share a text."""
    (starts, letters), (rows, width) = names, codes.shape
    text_of = np.full(count if width == 1 and 10 * rows > count else 0, -1, np.int32)
    ends, chosen, size = np.zeros(rows + 1, np.int64), np.empty((rows, width), np.int32), 0
    for row in range(rows):
        said[row], length = -1, 0
        if len(text_of) and codes[row, 0] >= 0 and text_of[codes[row, 0]] >= 0:
            said[row] = text_of[codes[row, 0]]
            continue
        for place in range(width):
            code = codes[row, place]
            for earlier in range(place):
                code = -1 if codes[row, earlier] == code else code
            chosen[size, place] = code
            length += starts[code + 1] - starts[code] + 2 if code >= 0 else 0
        if length:
            if len(text_of):
                text_of[codes[row, 0]] = size
            said[row], ends[size + 1] = size, ends[size] + len(opening) + length - 2
            size += 1
    texts = np.empty(ends[size] + 2, np.uint8)
    for text in range(size):
        at = ends[text] + len(opening)
        for step, letter in enumerate(opening):
            texts[ends[text] + step] = letter
        for place in range(width):
            name = chosen[text, place]
            if name >= 0:
                for source in range(starts[name], starts[name + 1]):
                    texts[at] = letters[source]
                    at += 1
                texts[at], texts[at + 1] = ord(","), ord(" ")  # the next text overwrites the last
                at += 2
    return ends[: size + 1], texts


def plain_naming(opening: str, names: pa.Array, codes: Array) -> Phrase:
    is_named = codes >= 0
    for place in range(1, codes.shape[1]):
        is_named[:, place] &= (codes[:, :place] != codes[:, place, None]).all(axis=1)
    lengths = is_named.sum(axis=1)
    named = lists(ends_of(lengths), names.take(codes[is_named]))
    texts = pc.binary_join_element_wise(opening, pc.binary_join(named, ", "), "")
    return Phrase(texts, np.where(lengths > 0, np.arange(len(codes)), -1))


def worded(phrases: list[Phrase], otherwise: str) -> pa.Array:
    """A list for each row: the phrases that hold, or else `otherwise`."""
    rows = len(phrases[0].said)
    said, sizes = np.empty((len(phrases), rows), np.int32), np.empty((len(phrases), rows), "f4")
    for at, phrase in enumerate(phrases):
        said[at], sizes[at] = phrase.said, np.inf if phrase.sizes is None else phrase.sizes
    texts = [*(phrase.texts for phrase in phrases), _one(otherwise)]
    firsts = np.array([*accumulate(map(len, texts[:-1]), initial=0)], np.int32)
    offsets, chosen = np.zeros(rows + 1, np.int32), np.empty(said.size + rows, np.int32)
    _arrange(said, sizes, firsts, offsets, chosen)
    return lists(offsets, pa.concat_arrays(texts).take(chosen[: offsets[-1]]))


@switch.compiled_if_used
def _arrange(said: Array, sizes: Array, firsts: Array, offsets: Array, chosen: Array) -> None:
    ordered = np.empty(len(said), np.float32)
    for row in range(said.shape[1]):
        start, count = offsets[row], 0
        chosen[start] = firsts[-1]
        for phrase in range(len(said)):
            if said[phrase, row] >= 0:
                slot, size = count, sizes[phrase, row]
                while slot and ordered[slot - 1] < size:
                    ordered[slot], chosen[start + slot] = (
                        ordered[slot - 1],
                        chosen[start + slot - 1],
                    )
                    slot -= 1
                ordered[slot], chosen[start + slot] = size, firsts[phrase] + said[phrase, row]
                count += 1
        offsets[row + 1] = start + max(count, 1)


@lru_cache(maxsize=256)
def _one(text: str) -> pa.Array:
    return pa.array([text], pa.string())
