"""Formats 1 and 2.

They held a model as rows of `part, id, labels, indices, values`: a header of JSON, arrays in
numbered chunks, and parts with a row for each item. A snapshot had a struct column for each of its
parts. Format 1 had no snapshot, and its stamp stood in the commit alone.

"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark import columns
from coldrec_spark.kernels.arrays import (
    Array,
    Index,
    entry_rows,
    flatten,
    lists,
    lookup,
    matrix_of,
    numbers,
    single,
    taken,
    unit_dense,
)
from coldrec_spark.kernels.biases import Biases
from coldrec_spark.kernels.links import INHERITED, LINKS, NEAR, SHARED
from coldrec_spark.kernels.ratings import RatingModel
from coldrec_spark.kernels.sparse import (
    compress,
    csr,
    keep_entries,
    no_entries,
    only_entries,
    scale_rows,
    unit_rows,
)
from coldrec_spark.kernels.users import Layout
from coldrec_spark.kernels.vectors import Vectors, dense_vectors
from coldrec_spark.learning.given_pairs import USERS_PER_LOG
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import ALL_TERMS, CHANNEL, Content, Idf, Words
from coldrec_spark.model.cross_domain.items import ItemColumns, Scores
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.items.cosine import Cosine
from coldrec_spark.model.items.hybrid import PageRanker
from coldrec_spark.model.method import Model
from coldrec_spark.model.personal.hybrid import UserRanker
from coldrec_spark.model.rules.availability import plain_facts
from coldrec_spark.model.traits import Traits
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.fields import TextSettings
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.stored import parts
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.summary import PUBLISHED, recent
from coldrec_spark.stored.tables import Rows, RowsInMemory, Table, Tables
from coldrec_spark.stored.upgrade.hybrids import OldItems, activity_of, hybrid_of, with_candidates

StopWords = Callable[[TextSettings], Iterable[str]]
_SETTINGS: dict[str, Any] = {
    "items": ItemSettings,
    "personal": PersonalSettings,
    "cross_domain": CrossDomainSettings,
}
# Stored settings hold every default of their day. Today's take the place of these.
_DEFAULTS = {
    "items": {"similar_items": 10, "warm_items": 20_000, "audience_size": 300},
    "personal": {
        "similar_items": 200,
        "co_used_items": 100,
        "entries": 300,
        "warm_items": 200_000,
        "half_life_days": 14,
    },
}


def stamp_of(
    tables: Tables[Table], name: str, version: int | None, stamp: Stamp | None = None
) -> Stamp | None:
    """Work out the stamp of a table's version.

    `stamp` is that of its commit, if the caller has it.
    """
    if stamp is None:
        if (table := tables.find(name, version)) is None or "run_id" not in table.names:
            return None
        if table.stamp:
            return table.stamp
        commits = [
            commit.stamp
            for commit in tables.history(name)
            if commit.stamp and (version is None or commit.version <= version)
        ]
        ids = table.head(1, ["run_id"])[0].to_pylist() or [commit.run_id for commit in commits]
        if not (
            ids := ids
            or [
                run.run_id
                for run in recent(tables.find(columns.RUNS), 50)
                if run.status == PUBLISHED
            ]
        ):
            return None
        stamp = next(
            (commit for commit in commits if commit.run_id == ids[0]),
            Stamp(ids[0], "", format_version=1),
        )
    if stamp.format_version > 1:
        return stamp
    for run in recent(tables.find(columns.RUNS), 1, stamp.run_id):
        rows = {name: seen["rows"] for name, seen in run.inputs.items()}
        return replace(
            stamp, as_of=run.as_of_text, model_run_id=run.model_run_id or run.run_id, rows=rows
        )
    # `save` wrote it, or the run died before its row. Its model is the last one up to it.
    models = [commit.stamp for table in columns.MODELS.values() for commit in tables.history(table)]
    model_run_id = next(
        (model.run_id for model in models if model and model.ticket <= stamp.ticket), stamp.run_id
    )
    return replace(
        stamp,
        model_run_id=model_run_id,
        action=stamp.action if tables.find(columns.RUNS) else "save",
    )


def upgraded(
    model: Rows | None,
    run_id: str,
    snapshot: Rows | None = None,
    stop_words: StopWords | None = None,
) -> Rows:
    """The snapshot if one is given, and else the model, as today's rows.

    Bound: an old model's rows for each item pass through this process.
    """
    rows = model and model.matching("run_id", [run_id])
    if snapshot is None:
        old = _Old(rows)
        found = [
            parts.rows_of(parts.HEADER, _model(old, old, stop_words)),
            *_neighbors(old.part("neighbor")),
        ]
        return RowsInMemory(pa.concat_tables(found))
    own = _Old(snapshot.matching("part", _parts(snapshot)))
    old = _Old(own.rows, "model/") if own.header["has_model"] else _Old(rows)
    today, blocks = _model(old, own, lambda _: own.header["stop_words"]), []
    if (candidates := own.struct("candidate")).num_rows:
        today, block = _with_block(today, old, candidates)
        blocks.append(parts.rows_of(parts.BLOCK, block))
    header = parts.rows_of(parts.HEADER, parts.Snapshot(today, None, own.header["columns"]))
    found = [header, _item_rows(snapshot), *blocks]
    if (queries := own.struct("query")).num_rows:
        names = [
            name
            for name in queries.column_names
            if name.startswith(("item_id", "lent", "loan_", "side_"))
        ]
        found.append(parts.stream_row(parts.QUERIES, queries.select(names)))
        if (
            "exclude" in queries.column_names
            and not snapshot.matching("part", [parts.CURRENT], ["id"]).num_rows
        ):
            found.append(
                parts.stream_row(
                    parts.EXCLUDED,
                    queries.select(["item_id", "exclude"]).rename_columns(["item_id", "excluded"]),
                )
            )
    return RowsInMemory(pa.concat_tables(found, promote_options="permissive"))


def with_item_rows(snapshot: Rows) -> Rows:
    """Its parts that say what may be shown. A rollback adds today's to an old snapshot."""
    return RowsInMemory(_item_rows(snapshot)) if "labels" in snapshot.names else snapshot


def _item_rows(snapshot: Rows) -> pa.Table:
    old = _Old(snapshot.matching("part", ["title", "candidate"]))
    titles, candidates = old.struct("title"), single(old.part("candidate")["id"])
    titles = (
        titles.filter(pc.is_null(titles["domain"])) if "domain" in titles.column_names else titles
    )
    ids = pa.concat_arrays([single(titles["item_id"]), candidates]).unique()
    text = (
        taken(titles["text"], lookup(ids, single(titles["item_id"])))
        if titles.num_rows
        else pa.nulls(len(ids))
    )
    is_candidate = lookup(ids, candidates) >= 0
    facts = plain_facts(ids, title=text, is_new=is_candidate, in_scope=is_candidate).select(
        parts.FACTS
    )
    items = pa.table(
        {
            "part": pa.repeat(parts.ITEM, len(ids)),
            "id": ids,
            "item": single(facts.to_struct_array())
            if len(ids)
            else pa.array([], pa.struct(facts.schema)),
        }
    )
    of_rules = [parts.CURRENT, parts.BLOCKED, parts.ELIGIBLE, parts.EXCLUDED]
    names = ["part", "id", "data", "item"]
    rules = snapshot.matching("part", of_rules, [name for name in names if name in snapshot.names])
    return pa.concat_tables([parts.as_rows([]), items, rules], promote_options="permissive")


def _parts(rows: Rows) -> list[str]:
    def names(prefix: str) -> list[str]:
        headers = rows.matching("part", [f"{prefix}header"], ["labels"])[0].to_pylist()
        return [
            prefix + name
            for (text,) in headers
            for name in ("header", "audience", *json.loads(text)["arrays"])
        ]

    return [*names(""), *names("model/"), *names("adding/"), "candidate", "lender", "query"]


@dataclass(frozen=True)
class _Old:
    rows: pa.Table
    prefix: str = ""

    @cached_property
    def header(self) -> dict[str, Any]:
        return dict(json.loads(self.part("header")["labels"][0][0].as_py()))

    def part(self, name: str) -> pa.Table:
        return self.rows.filter(pc.equal(self.rows["part"], self.prefix + name))

    def struct(self, name: str) -> pa.Table:
        rows = self.part(name)
        rows = rows.select(["id", name] if name in rows.column_names else ["id"]).flatten()
        return rows.rename_columns(
            ["item_id", *(column.removeprefix(f"{name}.") for column in rows.column_names[1:])]
        )

    def __contains__(self, name: str) -> bool:
        return name in self.header["arrays"]

    def __getitem__(self, name: str) -> Any:
        (column, shape, *_), chunks = self.header["arrays"][name], self.part(name)
        values = flatten(chunks[column].take(np.argsort(numbers(chunks["id"]))))[1]
        return (
            values.cast(pa.string()) if column == "labels" else np.array(values).reshape(shape)[()]
        )

    def group(self, prefix: str) -> dict[str, Any]:
        return {
            name.removeprefix(prefix): self[name]
            for name in self.header["arrays"]
            if name.startswith(prefix)
        }


def _model(old: _Old, own: _Old, stop_words: StopWords | None) -> Model:
    """`own` is the snapshot, or the model again."""
    job, given = old.header["job"], own.header["settings"]
    hybrid = {
        key: value
        for key, value in given["hybrid"].items()
        if _DEFAULTS.get(job, {}).get(key) != value
    }
    settings = _SETTINGS[job].model_validate(
        {**given, "hybrid": hybrid, "lookback_days": own.header.get("lookback_days")}
    )
    if job == "cross_domain":
        return _cross_domain(old, settings)
    content = _content(old, settings, stop_words(settings.text) if stop_words else ())
    first = (own.header.get("coexistence") or [None] * 2)[1]
    more: dict[str, Any] = {"first_published": first and first * DAY, "words": Words()}
    if settings.method != "hybrid":
        no_items = Index(pa.array([], pa.string()))
        return Cosine(settings=settings, content=content, items=no_items, users=np.zeros(0), **more)
    if job == "personal":
        like_from = old.header["like_from"]
        scales = {} if like_from is None else {"events": _scale(like_from)}
        more = {"scales": scales, "of_users": Vocabulary([], 0, []), "words": Words()}
    return hybrid_of(settings, content, _known(old, own, content, settings.min_users), 300, **more)


def _scale(like_from: float) -> RatingScale:
    return RatingScale(float(like_from), float(like_from), float(like_from), [])


def _content(old: _Old, settings: Any, stop_words: Iterable[str]) -> Content:
    vocabulary = Vocabulary.of(settings.fields, settings.text.buckets, stop_words)
    stored_names = list(old.header["settings"]["fields"])
    order = stored_names + [
        f"{name} (meaning)" for name in stored_names if settings.fields[name].embed
    ]

    def mean(name: str) -> Array | None:
        return next(
            (old[key] for key in (f"mean of {name}", f"mean_f{order.index(name)}") if key in old),
            None,
        )

    vocabulary = replace(
        vocabulary, fields=[replace(field, scale=mean(field.name)) for field in vocabulary.fields]
    )
    idf = (
        Idf(old["idf_buckets"], old["idf"], old.header["unseen_idf"])
        if "idf" in old
        else Idf(np.zeros(0, int), np.zeros(0), 0)
    )
    content = Content.of(vocabulary, idf, settings.text.log_counts, settings.method == "hybrid")
    dense = {field.name for field in vocabulary.fields if field.is_dense}
    in_order = sorted(
        content.weights.items(), key=lambda pair: (pair[0] != ALL_TERMS, pair[0] in dense, pair[0])
    )
    return content.weighted(old.header["blend"].get("content") or dict(in_order))


def _vectors(rows: pa.Table) -> Vectors:
    offsets, keys = flatten(rows["indices"])
    dense = (
        matrix_of(rows["dense"])
        if "dense" in rows.column_names
        else np.zeros((rows.num_rows, 0), "f4")
    )
    return Vectors(
        *compress(offsets, np.asarray(keys), np.asarray(flatten(rows["values"])[1])), dense
    )


def _weighted(rows: pa.Table, content: Content, held: Mapping[str, float]) -> Vectors:
    """The content in old vectors, whose channels are those with a weight in `held`."""
    old = _vectors(rows)
    widths = {
        field.name: len(field.scale)
        for field in content.vocabulary.fields
        if field.scale is not None
    }
    found, at = dense_vectors(old.dense[:, :0]), 0
    for number, (name, weight) in enumerate(content.weights.items()):
        own, width = old.keys // CHANNEL == number, widths.get(name, 0)
        dense = (
            old.dense[:, at : at + width] if held.get(name) else np.zeros((len(old), width), "f4")
        )
        at += width * bool(held.get(name))
        if weight:
            found = found.beside(
                Vectors(old.keys[own], unit_rows(old.sparse[:, own]), unit_dense(dense)).scaled(
                    weight**0.5
                )
            )
    return found


def _known(old: _Old, own: _Old, content: Content, min_users: int) -> OldItems:
    """Shared users are estimated from what was kept of them. A run with events counts them anew."""
    ids = next(
        (model["warm"] for model in (own, old) if "warm" in model), pa.array([], pa.string())
    )
    if old.header["job"] == "personal":
        users, adding = own["warm_users"] if len(ids) else np.zeros(0), _Old(own.rows, "adding/")
        counts = (
            csr(adding["data"].astype("f4"), adding["indices"], adding["indptr"], len(ids))
            if len(ids)
            else no_entries(0, 0)
        )
        counts, people = scale_rows(counts, users), users
    else:
        rows = taken(old.part("audience"), lookup(ids, single(old.part("audience")["id"])))
        (offsets, columns_) = flatten(rows["indices"])
        values = np.asarray(flatten(rows["values"])[1], "f4")
        counts = csr(USERS_PER_LOG * np.log1p(values), np.asarray(columns_), offsets, len(ids))
        people = np.zeros(len(ids))
        np.maximum.at(people, entry_rows(offsets), values)
        users = USERS_PER_LOG * np.log1p(people)
        people = (
            people if "events" in own.header.get("columns", ()) else np.full(len(ids), min_users)
        )
    lends, row = people >= min_users, entry_rows(counts.indptr)
    counts = only_entries(counts, lends[row] & lends[counts.indices] & (row != counts.indices))
    counts = (
        (counts + sp.diags(users * lends, shape=counts.shape, dtype="f4")).tocsr()
        if len(ids)
        else counts
    )
    vectors = dense_vectors(np.zeros((len(ids), sum(content.dense_widths.values()))))
    if (lenders := own.struct("lender")).num_rows:
        lenders = taken(lenders, lookup(ids, single(lenders["item_id"])))
        vectors = _weighted(
            lenders, content, old.header["blend"].get("similarity") or content.weights
        )
    activity = activity_of(None, users, np.full(len(ids), np.nan), users, users)
    return OldItems(ids, ids, vectors, counts, activity)


def _with_block(model: Model, old: _Old, rows: pa.Table) -> tuple[Model, CandidateBlock]:
    ids, prior = single(rows["item_id"]), numbers(rows["prior"])
    rules = {name: rows[name] for name in {"match", "group"} & {*rows.column_names}}
    facts = plain_facts(ids, **rules)
    if isinstance(model, CrossDomainModel):
        return model, model.candidates(facts.append_column("users", pa.array(prior)))
    if isinstance(model, UserRanker):
        return with_candidates(model, facts, _affinities(model, facts, _vectors(rows)))
    assert isinstance(model, Cosine | PageRanker)
    if model.first_published:
        facts = plain_facts(
            ids, **rules, published=pa.array(np.int64(prior * DAY), mask=prior < -1e8)
        )
    content = _weighted(rows, model.content, old.header["blend"]["content"])
    if isinstance(model, PageRanker):
        return with_candidates(model, facts, model.traits(facts, content))
    return model, CandidateBlock.of(facts, content, prior - 4e6 if model.first_published else prior)


def _affinities(model: UserRanker, facts: pa.Table, given: Vectors) -> Traits:
    """A candidate had no content of its own, but its affinity to each known item.

    A key's high bits were 0 if the two resemble each other, and 1 if they only go together. The
    affinity was the whole score, so it stands for shared users as well as for inherited ones.
    """
    space, place = np.divmod(given.keys[given.sparse.indices], CHANNEL)
    links = keep_entries(given.sparse, space < 2, place, len(model.known))
    order = np.lexsort((links.indices, entry_rows(links.indptr)))
    values = np.zeros((links.nnz, len(LINKS)), np.float32)
    values[:, SHARED] = values[:, INHERITED] = links.data[order]
    values[:, NEAR] = np.where(space[space < 2][order] == 0, links.data[order], 0)
    no_content = dense_vectors(np.zeros((facts.num_rows, model.known.content.dense.shape[1])))
    traits, offsets = model.traits(facts, no_content), links.indptr.astype(np.int64)
    no_lenders = np.full(links.nnz, -1, np.int32)
    return replace(
        traits, offsets=offsets, linked=links.indices[order], values=values, lenders=no_lenders
    )


def _neighbors(rows: pa.Table) -> list[pa.Table]:
    if not rows.num_rows:
        return []
    rank, hops = matrix_of(rows["indices"], np.int32).T
    order = np.lexsort((rank, np.asarray(pc.rank(rows["id"], tiebreaker="dense"))))
    starts = np.flatnonzero(rank[order] == 1)
    flat = {
        "neighbor_ids": flatten(rows["labels"])[1],
        "distances": flatten(rows["values"])[1],
        "hops": pa.array(hops),
    }
    by_item = {
        name: lists(np.append(starts, len(order)), value.take(order))
        for name, value in flat.items()
    }
    return [
        parts.stream_row(
            parts.NEIGHBORS, pa.table({"item_id": rows["id"].take(order[starts]), **by_item})
        )
    ]


def _cross_domain(old: _Old, settings: CrossDomainSettings) -> CrossDomainModel:
    header = old.header
    ids = list(old.group("ids_").values())
    scores = old.group("scores_")
    ratings = old.group("ratings_")
    size = len(scores["embedding"])
    layout = Layout(old["layout_offsets"], old["layout_is_rated"] > 0)
    popularity = old["popularity"] if "popularity" in old else np.zeros(size)
    lends = ((popularity >= settings.min_users) | ~popularity.any()).astype("f4")
    cooccurrence = sp.csr_matrix(
        tuple(old.group("cooccurrence_").values()), (size, len(scores["loadings"])), np.float32
    )
    embedding, loadings = (scores[name].astype("f4") for name in ("embedding", "loadings"))
    rated = zip(header["domains"], layout.is_rated, old["layout_like_from"], strict=True)
    return CrossDomainModel(
        settings=settings,
        scales={
            f"domains.{name}": _scale(like_from) for name, is_rated, like_from in rated if is_rated
        },
        items=ItemColumns(header["domains"], ids, pa.concat_arrays(ids)),
        layout=layout,
        scores=Scores(
            embedding * lends[:, None],
            loadings,
            scores["channel"],
            scale_rows(cooccurrence, lends),
        ),
        weights=old["blend"],
        ratings=RatingModel(Biases(**old.group("biases_")), **ratings) if ratings else None,
        popularity=popularity,
        **{name: header[name] for name in ("learned", "history", "converged")},
    )
