"""A user's fields as terms. A term counts as an item that the user likes, and as their own word."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels import text
from coldrec_spark.kernels.arrays import Array, entry_rows, flatten, positions, reciprocal
from coldrec_spark.kernels.sparse import compress
from coldrec_spark.kernels.vectors import Vectors, sparse_vectors
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import Content
from coldrec_spark.model.events.histories import APART, TERM

TERM_MARK = APART * 2
"""A term's id is this, its field, APART, and the term."""
# A vector becomes one term in each of TABLES partitions by PLANES random hyperplanes.
TABLES, PLANES = 24, 6


def term_rows(vocabulary: Vocabulary, users: pa.Array, cells: Mapping[str, pa.Array]) -> pa.Table:
    """`user_id, item_id, weight, role`: each term of the users' fields, as a row of their log."""
    split, parts = vocabulary.split(cells), []
    for field in vocabulary.fields:
        if field.kind == "number":
            dense = field.dense(cells[field.column])
            row, code = np.nonzero(dense)
            terms, weight = pa.array(code).cast(pa.string()), dense[row, code] ** 2
        elif field.kind == "vector":
            dense = field.dense(cells[field.column])
            planes = np.random.RandomState(0).standard_normal((dense.shape[1], TABLES * PLANES))
            sides = (dense[dense.any(axis=1)] @ planes > 0).reshape(-1, TABLES, PLANES)
            code = (sides @ (1 << np.arange(PLANES)) + (np.arange(TABLES) << PLANES)).ravel()
            row = np.repeat(np.flatnonzero(dense.any(axis=1)), TABLES)
            terms, weight = pa.array(code).cast(pa.string()), np.full(len(row), 1 / TABLES)
        else:
            offsets, terms = flatten(split[field.column])
            row, terms = entry_rows(offsets), terms.cast(pa.string())
            weight = reciprocal(np.diff(offsets))[row]
        ids = pc.binary_join_element_wise(f"{TERM_MARK}{field.table}{APART}", terms, "")
        weight = weight.astype(float) * field.weight
        parts.append(pa.table({"user_id": users.take(row), "item_id": ids, "weight": weight}))
    rows = pa.concat_tables(parts)
    return rows.append_column("role", pa.array(np.full(rows.num_rows, TERM, np.int8)))


def field_of(term_id: str) -> str:
    return term_id.split(APART)[2]


def as_item_words(
    term_ids: list[str], of_users: Vocabulary, content: Content, added: Array
) -> Vectors:
    """For each term of a user, the items' terms that say the same, weighted by their idf.

    The word `nurse` in a CV meets that word in a title, and the value `nurse` of any category.
    Only what some item has counts. `added` are the buckets of items that came after the idf.
    """
    kinds = {field.name: field.kind for field in of_users.worded}
    said = [[*_item_terms(term_id, kinds, content.vocabulary)] for term_id in term_ids]
    words = pa.array([word for own in said for word in own], pa.string())
    buckets = text.buckets_of(words, content.vocabulary.buckets)
    is_in_an_item = (positions(buckets, content.idf.buckets) >= 0) | np.isin(buckets, added)
    weights = np.where(is_in_an_item, content.idf.of(buckets), 0)
    keys, matrix = compress(np.cumsum([0, *map(len, said)]), buckets, weights)
    matrix.eliminate_zeros()
    return sparse_vectors(matrix, keys)


def _item_terms(term_id: str, kinds: Mapping[str, str], of_items: Vocabulary) -> Iterator[str]:
    """A category's bare number is a code, so it meets only the category of the same name."""
    _, _, field, term = term_id.split(APART, 3)
    categories = [own.name for own in of_items.worded if own.kind == "category"]
    if kinds.get(field) == "text":
        yield term
        yield from (f"{name}={term}" for name in categories if not term.isdigit())
    elif kinds.get(field) == "category":
        value = term.removeprefix(f"{field}=")
        if value.isdigit():
            yield term
            return
        yield from (f"{name}={value}" for name in categories)
        yield from of_items.words_in(value)
