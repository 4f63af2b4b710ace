"""Text to terms, in any script."""

from __future__ import annotations

import ast
import html
import json
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import pairwise

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from coldrec_spark.kernels.arrays import Array, flatten, lists, single, spans

# What has no closing tag of its own is matched by name, so that "a<b and c>d" stays text.
_MARKUP = (
    r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>|<[!?][a-z][^<>]*>"
    r"""|</?[a-z][\w:-]*(\s+[\w:-]+)*?(\s+[\w:-]+\s*=\s*("[^"]*"|'[^']*'|[^\s<>]*)(\s+[\w:-]+)*)+\s*/?>"""
    r"|</?[a-z][\w:-]*(\s+[\w:-]+)?\s*/?>"
)
_UNSPACED = (
    r"\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
)
_LETTER = r"[\p{L}\p{M}\p{N}]"
_RUN = regex.compile(rf"([{_LETTER}&&[{_UNSPACED}]]+)|[{_LETTER}--[{_UNSPACED}]]+", regex.V1)
_SIGNED_LETTER = regex.compile(r"\b[a-z](?:\+\+|#)")  # as in C++ and F#
_INVISIBLE = regex.compile(r"[\u00ad\u200c\u200d\u2060\ufeff]|(?<=i)\u0307")
_GRAPHEME = regex.compile(r"\X")
_IDEOGRAPH = regex.compile(r"\p{Han}")
_WHOLE = regex.compile(r"^(-?\d+)\.0$")
LONGEST_WORD = 20
FEW_CHUNKS = 1000
HASHING_SEED = 42
GROUPING_SEED = 2**31
"""It is no seed that a config can give, so a group is no sample."""
_LIST_VALUE = regex.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|-?\d[\d.]*+""")
_LIST = regex.compile(rf"(?:{_LIST_VALUE.pattern}|None|null|nan|[\[\],\s])*+")


def fold(text: str) -> str:
    """One spelling for a word in any case, and with composed or combining accents."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", folded))


def split_text(
    column: pa.ChunkedArray, stop_words: frozenset[str], keeps_digits: bool = False
) -> pa.Array:
    """The terms of each text, as codes into the distinct ones.

    Python sees only the distinct space-separated chunks, and of many only the unusual ones.
    """
    text = single(column).fill_null("")
    if pc.any(pc.match_substring(text, "&")).as_py():
        text = pc.replace_substring(pc.replace_substring(text, "&lt;", "<"), "&gt;", ">")
    if pc.any(pc.match_substring(text, "<")).as_py():
        text = pc.replace_substring_regex(text, _MARKUP, " ")
    offsets, chunks = flatten(pc.ascii_split_whitespace(text))
    encoded = pc.dictionary_encode(chunks)
    starts, terms = _terms_of_chunks(encoded.dictionary, stop_words, keeps_digits)
    entries, ends = spans(starts, np.asarray(encoded.indices))
    distinct = pc.dictionary_encode(terms)
    codes = np.asarray(distinct.indices).take(entries)
    return lists(
        ends[offsets], pa.DictionaryArray.from_arrays(codes, distinct.dictionary, safe=False)
    )


def _terms_of_chunks(
    chunks: pa.Array, stop_words: frozenset[str], keeps_digits: bool
) -> tuple[Array, pa.Array]:
    """`terms_of` each, as offsets and values. A plain word is one term, in lower case."""

    def in_python(own: pa.Array) -> pa.Array:
        found = [terms_of(chunk, stop_words, keeps_digits) for chunk in own.to_pylist()]
        return pa.array(found, pa.list_(pa.string()))

    if len(chunks) < FEW_CHUNKS:
        return flatten(in_python(chunks))
    words, lengths = pc.ascii_lower(chunks), np.asarray(pc.binary_length(chunks))
    is_plain = np.asarray(pc.ascii_is_alnum(chunks)) & (lengths >= 2) & (lengths <= LONGEST_WORD)
    is_plain &= ~np.asarray(pc.ascii_is_decimal(chunks))
    is_plain &= ~np.asarray(pc.is_in(words, pa.array(stop_words, pa.string())))
    plain = lists(np.arange(is_plain.sum() + 1), words.filter(is_plain))
    both = pa.concat_arrays([plain, in_python(chunks.filter(~is_plain))])
    return flatten(both.take(np.argsort(np.argsort(~is_plain, kind="stable"))))


def terms_of(chunk: str, stop_words: frozenset[str], keeps_digits: bool) -> list[str]:
    if chunk.isascii() and chunk.isalnum():
        words: Iterable[str] = (chunk.lower(),)
        pieces: list[str] = []
    else:
        runs = list(_RUN.finditer(folded := fold(html.unescape(chunk))))
        words = (run[0] for run in runs if not run[1])
        pieces = [piece for run in runs if run[1] for piece in _pairs(run[1])]
        pieces += _SIGNED_LETTER.findall(folded) if keeps_digits else []
    terms = [
        word
        for word in words
        if len(word) <= LONGEST_WORD and (keeps_digits if word.isdigit() else len(word) >= 2)
    ]
    return [term for term in terms + pieces if term not in stop_words]


def _pairs(run: str) -> list[str]:
    """Scripts without spaces give each pair of adjacent characters, and each ideograph."""
    signs = _GRAPHEME.findall(run)
    pairs = [first + second for first, second in pairwise(signs)]
    return pairs + _IDEOGRAPH.findall(run)


def split_categories(
    column: pa.ChunkedArray,
    name: str,
    separator: str | None,
    words_in: Callable[[str], list[str]] | None = None,
) -> pa.Array:
    """Each row's distinct values as terms, `name=value`. The column holds lists of strings.

    With `words_in`, a value of several words also gives those.
    """

    @cache
    def of_value(value: str) -> list[str]:
        words = words_in(value) if words_in else []
        return [f"{name}={fold(value)}", *(words if len(words) > 1 else ())]

    @cache
    def of_row(cells: tuple[str | None, ...]) -> list[str]:
        return sorted({term for value in categories(cells, separator) for term in of_value(value)})

    return pa.array(
        [of_row(tuple(cells or ())) for cells in column.to_pylist()], pa.list_(pa.string())
    )


def categories(cells: Sequence[str | None] | None, separator: str | None) -> list[str]:
    """The values in a row's cells. pandas writes 23 as 23.0 in a column that has blanks."""
    given = [value for cell in cells or () if cell for value in _values(cell)]
    values = [part for cell in given for part in cell.split(separator)] if separator else given
    return [_WHOLE.sub(r"\1", " ".join(value.split())) for value in values if value.strip()]


def _values(cell: str) -> list[str]:
    return [cell] if (values := listed(cell)) is None else values


def listed(cell: str) -> list[str] | None:
    """The values of a cell that holds a list as JSON, Python or NumPy writes it, at any depth."""
    if not (cell.startswith("[") and cell.endswith("]") and _LIST.fullmatch(cell)):
        return None
    try:
        return [
            str(json.loads(value) if value[0] == '"' else ast.literal_eval(value))
            if value[0] in "\"'"
            else value
            for value in _LIST_VALUE.findall(cell)
        ]
    except (ValueError, SyntaxError):
        return None


def distinct_terms(columns: Iterable[pa.Array]) -> pa.Array:
    """Those in any of these lists of terms."""
    found = [flatten(column)[1] for column in columns]
    found = [own.dictionary if pa.types.is_dictionary(own.type) else own for own in found]
    return pa.chunked_array(found, pa.string()).unique()


def buckets_of(terms: pa.Array, buckets: int) -> Array:
    """The bucket in which Spark's HashingTF counts each term."""
    encoded = terms if pa.types.is_dictionary(terms.type) else pc.dictionary_encode(terms)
    hashed = [mmh3.hash(term, HASHING_SEED) for term in encoded.dictionary.to_pylist()]
    return np.asarray((np.array(hashed, np.int64) % buckets).take(np.asarray(encoded.indices)))


def hashes(ids: pa.Array | pa.ChunkedArray, seed: int = 0) -> Array:
    """64 bits for each id, which depend on the id and the seed alone."""
    found = [mmh3.hash64(text, seed, signed=False)[0] for text in ids.to_pylist()]
    return np.array(found, np.uint64)


def groups_of(ids: pa.Array | pa.ChunkedArray, groups: int) -> Array:
    """A number below `groups` for each id, which is the same wherever it is asked for."""
    if groups == 1:
        return np.zeros(len(ids), int)
    return np.asarray(hashes(ids, GROUPING_SEED) % np.uint64(groups), int)


def unit_hashes(ids: pa.Array | pa.ChunkedArray, seed: int) -> Array:
    """A number in [0, 1) for each id."""
    return hashes(ids, seed) / 2.0**64


def scrambled(bits: Array) -> Array:
    """SplitMix64's last step, which turns sums of hashes into hashes again."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))
