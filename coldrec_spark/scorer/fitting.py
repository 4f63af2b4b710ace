"""A fit in one process: the steps that a run maps over blocks, each on a single block."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.kernels import switch
from coldrec_spark.kernels.arrays import lists, lookup, offsets_of, single, taken
from coldrec_spark.kernels.passes import OneBlock
from coldrec_spark.learning import co_use, given_pairs, hybrid
from coldrec_spark.learning.catalog import terms_of, with_scales
from coldrec_spark.learning.clock import clock_of
from coldrec_spark.learning.counts import count_items, count_sharing
from coldrec_spark.learning.cross_domain import columns
from coldrec_spark.learning.cross_domain.fit import fit_lists, with_ratings
from coldrec_spark.learning.log import Log, sign_of_use, totals_of, usage_of
from coldrec_spark.learning.sample import sample_of
from coldrec_spark.learning.scales import MAX_RATING_VALUES, scale_of
from coldrec_spark.model import jobs
from coldrec_spark.model.content.stop_words import stop_words
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import Content, Idf
from coldrec_spark.model.events.fold import histories
from coldrec_spark.model.events.histories import APART, qualified
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.method import Model
from coldrec_spark.model.personal.user_terms import term_rows
from coldrec_spark.model.rules.availability import FACTS
from coldrec_spark.model.rules.products import products_of
from coldrec_spark.model.variants import candidates_of
from coldrec_spark.progress import warn
from coldrec_spark.scorer.local_catalog import LocalCatalog, describe
from coldrec_spark.scorer.local_loans import from_neighbors
from coldrec_spark.scorer.tables import LocalInputs, read_tables
from coldrec_spark.settings.arguments import by_config_key
from coldrec_spark.settings.base import suggestion, validated
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.jobs import ContentSettings, JobSettings
from coldrec_spark.settings.moments import moment_text
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.stored import parts
from coldrec_spark.stored.live_run import LiveRun
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.summary import new_run_id
from coldrec_spark.stored.user_rules import COLUMNS, UserRules, own_pins

MAX_ROWS, MAX_ITEMS = 10_000_000, 250_000
"""Of all tables together, and of the catalog. Such a fit takes a few gigabytes."""
SETTINGS: dict[str, type[JobSettings]] = {
    "items": ItemSettings,
    "personal": PersonalSettings,
    "cross_domain": CrossDomainSettings,
}


def fitted_run(job: str, arguments: Mapping[str, Any], given: Mapping[str, Any]) -> LiveRun:
    """What a run would publish for the Scorer.

    `arguments` are the tables, and `given` the settings.
    """
    if job not in SETTINGS:
        raise ConfigError(f"job must be one of {list(SETTINGS)}.{suggestion(job, SETTINGS)}")
    given = {key: value for key, value in given.items() if key != "as_of" or value is not None}
    settings = validated(SETTINGS[job], given)
    tables = by_config_key(arguments, settings)
    _check(settings, tables)
    switch.use(settings.engine.kernel)
    inputs, item_rows = read_tables(settings, tables), list[pa.Table]()
    if isinstance(settings, CrossDomainSettings):
        model, catalog, candidates = _across_domains(inputs, settings)
    else:
        assert isinstance(settings, ContentSettings)
        model, catalog, item_rows = _with_content(inputs, settings)
        candidates = catalog.candidates
    if not candidates.num_rows:
        warn(
            f"No item is a candidate as of {moment_text(settings.moment, settings.timezone)}, so "
            "every list is empty. Look at `as_of`, `new_within_days`, `scope` and the rules."
        )
    run_id = new_run_id()
    stamp = Stamp(run_id, moment_text(settings.moment), model_run_id=run_id).after()
    blocks = [candidates_of(model, candidates)] if candidates.num_rows else []
    rule_ids = {
        part: pa.concat_arrays([single(inputs.tables[f"rules.{part}"]["item_id"]), pa.array([""])])
        for part in (parts.BLOCKED, parts.ELIGIBLE)
        if f"rules.{part}" in inputs.tables
    }
    facts = catalog.items.select(FACTS.names).combine_chunks()
    return LiveRun(
        job,
        stamp,
        inputs.snapshot(model),
        blocks,
        facts,
        rule_ids,
        [*item_rows, *_exclusions(inputs)],
        user_rules=_user_rules(inputs),
    )


def _with_content(
    inputs: LocalInputs, settings: ContentSettings
) -> tuple[Model, LocalCatalog, list[pa.Table]]:
    """The personal job or the item job. The tables say what items have from other inputs."""
    is_for_items, scales = isinstance(settings, ItemSettings), _scales(inputs)
    of_users, terms = _user_terms(inputs, settings)
    log = _log(inputs, scales, ["events"], terms) if "events" in inputs.tables else None
    co_views = _co_views(inputs)
    usage = usage_of(log) if log else co_views and co_views.map(given_pairs.given_usage)
    fields = settings.fields if settings.method == "hybrid" else {}
    vocabulary = Vocabulary.of(fields, settings.text.buckets, stop_words(settings.text), True)
    used = _ids(usage, sign_of_use(settings)) if usage else None
    catalog = describe(inputs, vocabulary, _ids(usage, None) if usage else None, used)

    counts = count_items(settings, catalog, log, usage)
    sample = sample_of(counts)
    if settings.method == "trending":
        return hybrid.trending(counts, clock_of(sample), scales), catalog, []
    vocabulary, known = (
        with_scales(catalog.terms, "item_id", vocabulary),
        terms_of(catalog, counts.ids),
    )
    content = Content.of(
        vocabulary, Idf.counted(catalog.items, vocabulary), settings.text.log_counts, True
    )
    graph = co_use.from_events(log, counts.counting) if log else co_views
    sharing = count_sharing(counts, graph)
    own = {"first_published": catalog.first_published} if is_for_items else {"of_users": of_users}
    model = hybrid.untaught(counts, known, content, clock_of(sample), scales=scales, **own)
    model = hybrid.taught(model, counts, known, sharing if co_views else sample)
    model = replace(hybrid.for_today(model, counts, known, sharing), words=catalog.words)
    hybrid.warn_if_untaught(model)

    sides = {
        f"side_{field.column}": catalog.items[field.column]
        for field in vocabulary.fields
        if f"fields.{field.table}" in inputs.tables
    }
    item_rows = [pa.table({"item_id": catalog.items["item_id"], **sides})] if sides else []
    if graph and isinstance(settings, ItemSettings):
        item_rows += from_neighbors(graph, catalog, vocabulary, settings)
    return model, catalog, item_rows


def _across_domains(
    inputs: LocalInputs, settings: CrossDomainSettings
) -> tuple[Model, LocalCatalog, pa.Table]:
    """Fit the cross-domain job. The candidates' rows also hold their users."""
    domains, scales = jobs.domains_of(settings, inputs.tables), _scales(inputs)
    log = _log(inputs, scales, jobs.log_names(domains), [])
    usage = usage_of(log)
    catalog = describe(inputs, Vocabulary([], 0, []), _ids(usage, "raters"), None)
    items = columns.most_used(usage, len(domains), settings)
    titles = _titles(inputs, catalog, domains, single(items["item_id"]))
    matrix = columns.matrix_of(log, items, titles, domains, scales, settings)
    for source, overlap in zip(domains, matrix.overlaps, strict=False):
        if not overlap:
            raise columns.no_shared_user(source, settings.target)
    allowed = settings.engine.driver_mb
    columns.check_memory(
        matrix, settings, allowed * 2**20 if allowed else psutil.virtual_memory().total / 2
    )
    model = fit_lists(log.blocks, matrix, scales, settings)
    if matrix.layout.is_rated[-1] if settings.ratings.fit is None else settings.ratings.fit:
        model = with_ratings(model, log.blocks, matrix)
    (sums,) = usage.collect()
    users = taken(sums["users"], lookup(products_of(catalog.candidates), single(sums["item_id"])))
    return model, catalog, catalog.candidates.append_column("users", users)


def _check(settings: JobSettings, tables: Mapping[str, Any]) -> None:
    job = settings.JOB
    to_spark = "Use the Spark job: `coldrec run`, or a Recommender of the Python API."
    if settings.method in ("paper", "cosine"):
        raise ConfigError(f"Scorer.fit does not fit the method '{settings.method}'. {to_spark}")
    for needed in {"items": ["catalog"], "personal": ["events"]}.get(job, []):
        if needed not in tables:
            raise ConfigError(f"The job '{job}' needs `{needed}`.")
    for name in tables:
        section, _, domain = name.partition(".")
        is_source = f"domains.{domain}" in tables and domain != getattr(settings, "target", None)
        if section == "source_catalogs" and not is_source:
            raise ConfigError(f"source_catalogs: '{domain}' is not among the source domains.")
    if {"events", "coviews"} <= {*tables}:
        raise ConfigError("Give `coviews` or `events`, not both.")
    sizes = {name: table.shape[0] for name, table in tables.items() if hasattr(table, "shape")}
    for size, most, what in (
        (sum(sizes.values()), MAX_ROWS, "rows in all"),
        (sizes.get("catalog", 0), MAX_ITEMS, "items"),
    ):
        if size > most:
            raise InputError(
                f"Scorer.fit takes at most {most:,} {what}, and was given {size:,}. {to_spark}"
            )


def _titles(
    inputs: LocalInputs, catalog: LocalCatalog, domains: list[str], ids: pa.Array
) -> pa.Array:
    """The titles that reasons give these items, from the target's catalog and the sources'."""
    named, titles = [single(catalog.items["item_id"])], [single(catalog.items["title"])]
    for number, source in enumerate(domains[:-1], 1):
        if (rows := inputs.tables.get(f"source_catalogs.{source}")) is not None:
            own = inputs.titles(rows)
            named.append(qualified(number, single(own["item_id"])))
            titles.append(single(own["title"]))
    return single(taken(pa.concat_arrays(titles), lookup(ids, pa.concat_arrays(named))))


def _scales(inputs: LocalInputs) -> dict[str, RatingScale]:
    scales = {}
    for name, rows in inputs.tables.items():
        if (name == "events" or name.startswith("domains.")) and "rating" in rows.column_names:
            values, counts = pc.value_counts(
                pc.divide(pc.round(pc.multiply(rows["rating"], 100)), 100)
            ).flatten()
            given = pa.table({"value": values, "count": counts}).sort_by(
                [("count", "descending"), ("value", "ascending")]
            )
            scales[name] = scale_of(name, given[:MAX_RATING_VALUES], inputs.settings.ratings)
    return scales


def _user_terms(
    inputs: LocalInputs, settings: ContentSettings
) -> tuple[Vocabulary, list[pa.Table]]:
    if not settings.person_fields:
        return Vocabulary([], 0, []), []
    vocabulary = Vocabulary.of_users(
        settings.person_fields, settings.text.buckets, stop_words(settings.text)
    )
    users = inputs.users(vocabulary)
    cells = vocabulary.embedded({name: single(users[name]) for name in users.column_names})
    vocabulary = with_scales(OneBlock(pa.table(cells)), "user_id", vocabulary)
    return vocabulary, [term_rows(vocabulary, cells["user_id"], cells)]


def _log(
    inputs: LocalInputs, scales: Mapping[str, RatingScale], names: list[str], terms: list[pa.Table]
) -> Log:
    rows = [inputs.log(name) for name in names]
    if len(names) > 1:
        rows = [
            own.append_column("domain", [np.full(own.num_rows, number, np.int8)])
            for number, own in enumerate(rows)
        ]
    meaning = jobs.meaning_of(inputs.settings, scales, names)
    blocks = OneBlock(
        histories(pa.concat_tables([*rows, *terms], promote_options="permissive"), meaning)
    )
    return Log(blocks, totals_of(blocks, inputs.settings.timezone), meaning.window or 0.0)


def _co_views(inputs: LocalInputs) -> OneBlock | None:
    if (pairs := inputs.tables.get("coviews")) is None:
        return None
    ids = single(inputs.tables["catalog"]["item_id"]).sort()
    return OneBlock(given_pairs.edges_of_numbered([*given_pairs.numbered(pairs, 1, ids)], ids))


def _ids(usage: Any, sign: str | None) -> pa.Array:
    """The items of the log, or those that have this one of the SUMS."""
    (rows,) = usage.collect()
    rows = rows.filter(pc.greater(rows[sign], 0)) if sign else rows
    return single(rows["item_id"].filter(pc.invert(pc.starts_with(rows["item_id"], APART))))


def _user_rules(inputs: LocalInputs) -> UserRules | None:
    if inputs.settings.KEY != "user_id":
        return None
    given = (own_pins(inputs.pins), inputs.tables.get("rules.exclusions"))
    if not (found := [rows for rows in given if rows is not None and rows.num_rows]):
        return None
    rows = pa.concat_tables(found, promote_options="permissive")
    for name in COLUMNS[2:] if "rank" not in rows.column_names else ():
        rows = rows.append_column(name, pa.nulls(rows.num_rows, pa.int64()))
    return UserRules(rows.combine_chunks())


def _exclusions(inputs: LocalInputs) -> list[pa.Table]:
    """The exclusions of item pages."""
    pairs = inputs.tables.get("rules.exclusions")
    if pairs is None or "query_id" not in pairs.column_names:
        return []
    pairs = pairs.sort_by("query_id")
    pages = pc.dictionary_encode(single(pairs["query_id"]))
    excluded = lists(
        offsets_of(np.asarray(pages.indices), len(pages.dictionary)), single(pairs["item_id"])
    )
    return [pa.table({"item_id": pages.dictionary, "excluded": excluded})]
