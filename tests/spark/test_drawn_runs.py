"""A few drawn cases through the real commands, against the reference and `Scorer.fit`."""

import drawn_jobs
import pandas as pd
import pyarrow.parquet as pq
import pytest
import reference
import yaml
from drawn import DAY, MOMENT
from helpers import by_key, coldrec, ids, published
from hypothesis import Phase, find, settings

from coldrec_spark import Scorer
from coldrec_spark.columns import LISTS
from coldrec_spark.commands import published as readers
from coldrec_spark.engine import handover


def telling_case(job):
    """The first drawn case with lists of some length, to which a group, a pin and an exclusion are
    added that have something to do."""

    def is_telling(case):
        lengths = [min(len(promise.allowed), promise.k) for promise in case.promises().values()]
        is_varied = len({row["brand"] for row in case.shop.catalog}) > 1
        return case.log.event_types and is_varied and sorted(lengths)[-2] > 2

    search = settings(phases=[Phase.generate], max_examples=500)
    case = find(drawn_jobs.cases(job, crowds=[12]), is_telling, settings=search)
    whose, promise = max(case.promises().items(), key=lambda pair: len(pair[1].allowed))
    pinned, excluded, *_ = sorted(promise.allowed)
    pin = {"item_id": pinned, "rank": 2, "key": None, "from": None, "until": MOMENT + DAY}
    cap = {"group": "brand", "max_per_group": 2}
    shop = case.shop._replace(pins=[pin], exclusions=[(whose, excluded)], **cap)
    rules = case.settings["rules"] | cap
    return case._replace(shop=shop).with_settings(rules=rules)


def write(case, folder, kind):
    """The case's config, with its inputs as files of this kind."""
    folder.mkdir(exist_ok=True)
    config = {"job": case.job, "output": "out", **case.settings, "as_of": None}
    config = {key: value for key, value in config.items() if value is not None}
    config |= {"rules": dict(config["rules"])}
    config |= {"domains": {}} if case.job == "cross_domain" else {"text": {"buckets": 4096}}
    for key, rows in case.inputs().items():
        section, _, name = key.rpartition(".")
        (config[section] if section else config)[name] = f"{name}.{kind}"
        if kind == "csv":
            drawn_jobs.as_text(rows).to_csv(folder / f"{name}.csv", index=False)
        else:
            pq.write_table(drawn_jobs.typed(rows), folder / f"{name}.parquet")
    (folder / "job.yaml").write_text(yaml.safe_dump(config))
    return folder / "job.yaml"


def at(moment):
    return f"--as-of={pd.Timestamp(moment, unit='s', tz='UTC').isoformat()}"


def assert_promised(case, lists, is_fresh):
    """An item has a page once it is out, and with the scope `old_to_new` once it is old."""
    promises, first_without_page = case.promises(), case.shop.new_since or MOMENT + 1
    for row in case.shop.catalog if case.job == "items" else ():
        if (row["published"] or 0) >= first_without_page:
            promises[row["item_id"]] = promises[row["item_id"]]._replace(allowed=set(), pinned={})
    for whose, promise in promises.items():
        assert reference.faults(promise, lists.get(whose, []), is_fresh) == [], whose


@pytest.mark.parametrize("job", drawn_jobs.JOBS)
def test_every_way_out_keeps_the_reference_s_promise(spark, tmp_path, monkeypatch, job):
    case, kind = telling_case(job), "parquet" if job == "items" else "csv"
    if job != "cross_domain":
        case = case.with_settings(text={"buckets": 4096})
    config, table = write(case, tmp_path, kind), tmp_path / "out" / LISTS[job]
    assert coldrec("run", config, at(MOMENT)) == 0
    first = published(table)
    assert_promised(case, lists := by_key(first), is_fresh=True)
    assert len(lists) > 1

    loaded, fitted = case.answers(Scorer.load(tmp_path / "out")), case.answers()
    for whose in lists:
        assert ids(loaded[whose]) == ids(fitted[whose]) == lists[whose], whose
    if job == "personal":
        # Typed files, terms counted without Spark ML, and every block handed over as a file.
        typed, engine = (
            write(case, tmp_path / "typed", "parquet"),
            "{hashing: arrow, partitions: 2}",
        )
        with monkeypatch.context() as through_files:
            through_files.setattr(handover, "LEAST_BYTES", 0)
            assert coldrec("run", typed, at(MOMENT), f"--set=engine={engine}") == 0
        again = published(tmp_path / "typed" / "out" / LISTS[job])
        pd.testing.assert_frame_equal(*(rows.drop(columns="run_id") for rows in (again, first)))

    # Two days on, pins have ended, items have expired, and a listed item is blocked.
    blocked = [*case.shop.blocked, first.query("origin != 'pinned'").item_id.iloc[0]]
    case = case._replace(shop=case.shop._replace(moment=MOMENT + 2 * DAY, blocked=blocked))
    later = [at(case.shop.moment), "--accept=lost-lists"]
    write(case, tmp_path, kind)

    def exported():
        assert coldrec("export", config, tmp_path / "lists.csv", "--flat", *later) == 0
        return by_key(pd.read_csv(tmp_path / "lists.csv"))

    assert_promised(case, left := exported(), is_fresh=False)
    with monkeypatch.context() as through_spark:
        through_spark.setattr(readers, "plain_tables", lambda _: None)
        assert exported() == left
    assert coldrec("rollback", config, first.run_id[0], *later) == 0
    assert by_key(published(table)) == left != lists
