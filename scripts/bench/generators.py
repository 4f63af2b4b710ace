"""Seeded synthetic inputs: Zipf terms, Zipf popularity, groups of taste, and a few hubs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp
import yaml
from numpy.typing import NDArray

Array = NDArray[Any]
VOCABULARY = 100_000
GROUPS = 50
PART_ROWS = 50_000


def zipf(random: np.random.Generator, values: int, size: int, offset: float = 2.7) -> Array:
    """Draws from 0..values-1, with chances of about 1 / (rank + offset)."""
    drawn = offset * ((values + offset) / offset) ** random.random(size) - offset
    return np.minimum(drawn.astype(np.int64), values - 1)


def term_counts(documents: int, terms: int, seed: int) -> sp.csr_matrix:
    """Documents with about `terms` distinct terms each."""
    draws = int(terms * 1.17)
    columns = zipf(np.random.default_rng(seed), VOCABULARY, documents * draws)
    offsets = np.arange(documents + 1) * draws
    counts = sp.csr_matrix((np.ones(len(columns), "f4"), columns, offsets), (documents, VOCABULARY))
    counts.sum_duplicates()
    return counts


def names(prefix: str, numbers: Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def items_config(folder: Path, old: int, new: int, pairs: int, terms: int = 110) -> Path:
    """A catalog, and co-views in which one item is paired with a tenth of the old ones."""
    config, random = folder / "items.yaml", np.random.default_rng(0)
    if config.exists():
        return config
    (folder / "catalog").mkdir(parents=True)
    words, draws = names("w", np.arange(VOCABULARY)), int(terms * 1.17)
    for start in range(0, old + new, PART_ROWS):
        ids = np.arange(start, min(start + PART_ROWS, old + new))
        drawn = zipf(random, VOCABULARY, len(ids) * draws).reshape(-1, draws)
        drawn[:, :8] = (
            1000 + (ids % GROUPS)[:, None] * 100 + random.integers(100, size=(len(ids), 8))
        )
        text = pa.ListArray.from_arrays(
            np.arange(len(ids) + 1, dtype="i4") * draws, words.take(drawn.ravel())
        )
        age = np.where(
            ids < old, random.integers(31, 2000, len(ids)), random.integers(30, size=len(ids))
        )
        table = {
            "item_id": names("i", ids),
            "published": np.datetime64("2025-06-30") - age,
            "text": pc.binary_join(text, " "),
        }
        pq.write_table(pa.table(table), folder / "catalog" / f"part-{start:08}.parquet")
    first = random.integers(old, size=int(pairs * 1.1))
    other = np.minimum(
        zipf(random, old // GROUPS, len(first), 50) * GROUPS + first % GROUPS, old - 1
    )
    hub = np.arange(1, (old + new) // 10)
    cells = np.unique(np.minimum(first, other) * old + np.maximum(first, other))
    cells = np.union1d(
        hub, random.permutation(cells[cells // old != cells % old])[: pairs - len(hub)]
    )
    counts = zipf(random, 1000, len(cells), 0.3) + 1
    table = {"item_a": names("i", cells // old), "item_b": names("i", cells % old), "count": counts}
    pq.write_table(pa.table(table), folder / "coviews.parquet")
    settings = {
        "job": "items",
        "as_of": "2025-06-30",
        "catalog": "catalog",
        "coviews": "coviews.parquet",
    }
    return _write(config, {**settings, "fields": {"text": {"kind": "text"}}})


def cross_domain_config(folder: Path, users: int, ratings: int, sources: int, targets: int) -> Path:
    """Each user takes two thirds of their items from their own group, and rates those higher."""
    config, random = folder / "cross_domain.yaml", np.random.default_rng(0)
    if config.exists():
        return config
    folder.mkdir(parents=True, exist_ok=True)
    for name, items in (("source", sources), ("target", targets)):
        wanted = ratings * items // (sources + targets)
        user = zipf(random, users, int(wanted * 1.3), users / 10)
        item = zipf(random, items, len(user), items / 100)
        is_own = random.random(len(user)) < 2 / 3
        item = np.where(
            is_own, np.minimum(item // GROUPS * GROUPS + user % GROUPS, items - 1), item
        )
        user, item = np.divmod(random.permutation(np.unique(user * items + item))[:wanted], items)
        stars = np.clip(
            np.round(random.normal(3 + 1.2 * (item % GROUPS == user % GROUPS), 0.9)), 1, 5
        )
        table = {"user_id": names("u", user), "item_id": names("i", item), "rating": stars}
        pq.write_table(pa.table(table), folder / f"{name}.parquet")
    domains = {name: f"{name}.parquet" for name in ("source", "target")}
    return _write(config, {"job": "cross_domain", "domains": domains, "target": "target"})


def personal_config(folder: Path, users: int, events: int, items: int, new: int) -> Path:
    """Each user takes two thirds of their items from their own group, over a year.

    User 0 has 100,000 events, and every user has item 0.
    """
    config, random = folder / "personal.yaml", np.random.default_rng(0)
    if config.exists():
        return config
    folder.mkdir(parents=True, exist_ok=True)
    ids, today, terms = np.arange(items), np.datetime64("2025-06-30"), 20
    is_new = ids // GROUPS % (items // new) == 1
    age = np.where(is_new, random.integers(30, size=items), random.integers(31, 2000, items))
    drawn = zipf(random, VOCABULARY, items * terms).reshape(-1, terms)
    drawn[:, :6] = 1000 + (ids % GROUPS)[:, None] * 100 + random.integers(100, size=(items, 6))
    text = pa.ListArray.from_arrays(
        np.arange(items + 1, dtype="i4") * terms, names("w", drawn.ravel())
    )
    catalog = {
        "item_id": names("i", ids),
        "published": today - age,
        "text": pc.binary_join(text, " "),
        "shelf": names("s", ids % 20),
        "price": ids % 97,
    }
    pq.write_table(pa.table(catalog), folder / "catalog.parquet")

    user = zipf(random, users, events - users - 100_000, users / 10)
    item = zipf(random, items, len(user), items / 100)
    is_own = random.random(len(user)) < 2 / 3
    item = np.where(is_own, np.minimum(item // GROUPS * GROUPS + user % GROUPS, items - 1), item)
    user = np.concatenate([user, np.arange(users), np.zeros(100_000, int)])
    item = np.concatenate([item, np.zeros(users, int), random.integers(items, size=100_000)])
    day = today - (random.random(len(user)) * (np.minimum(age, 365)[item] + 1)).astype(int)
    table = {"user_id": names("u", user), "item_id": names("i", item), "time": day}
    pq.write_table(pa.table(table), folder / "events.parquet")
    inputs = {"catalog": "catalog.parquet", "events": "events.parquet"}
    settings = {"job": "personal", "as_of": str(today), "k": 20, **inputs}
    return _write(config, {**settings, "fields": {"text": {"kind": "text"}}})


def personal_chances(folder: Path) -> Array:
    """GROUPS x items: the chance that a group's next like of a new item is of each one."""
    published = pq.read_table(folder / "catalog.parquet")["published"].to_numpy()
    age, ids = (published.max() - published).astype(int), np.arange(len(published))
    plain = np.log1p(1 / (ids + len(ids) / 100))
    own = plain.reshape(-1, GROUPS).sum(axis=1).repeat(GROUPS)
    is_own = ids % GROUPS == np.arange(GROUPS)[:, None]
    rates = (plain + 2 * own * is_own) / (age + 1) * (age < 30)
    return np.asarray(rates / rates.sum(axis=1, keepdims=True))


def _write(path: Path, settings: dict[str, Any]) -> Path:
    path.write_text(yaml.safe_dump({**settings, "output": "out"}))
    return path
