import pytest
from py4j.protocol import Py4JError

from coldrec_spark.commands.failures import explained
from coldrec_spark.errors import GateError
from coldrec_spark.output import gates
from coldrec_spark.output.gates import check_shrinkage
from coldrec_spark.settings.gates import GateSettings


@pytest.mark.parametrize(
    ("name", "rows", "outcomes"),
    [
        ("catalog", 6, ("passed", "refused", "passed")),
        ("catalog", 4, ("refused", "refused", "passed")),
        ("rules.eligible_items", 0, ("refused", "refused", "passed")),
        ("rules.eligible_items", 1, ("warned", "refused", "passed")),
        ("users", 4, ("warned", "refused", "passed")),
        ("queries", 4, ("warned", "refused", "passed")),
        ("rules.blocked", 0, ("refused", "refused", "passed")),
        ("rules.exclusions", 6, ("passed", "refused", "passed")),
        ("rules.exclusions", 1, ("refused", "refused", "passed")),
    ],
)
def test_an_input_that_had_ten_rows(name, rows, outcomes):
    for limit, outcome in zip((None, 0.1, 1), outcomes, strict=True):
        (check,) = check_shrinkage({name: rows}, {name: 10}, GateSettings(max_shrink=limit))
        assert check.outcome == outcome


def test_soft_gates_warn_until_they_are_given_a_threshold():
    names = ("fallback_share", "item_share", "leader_share", "change", "staleness_days")
    counts, peak = {"rows": 5, "lists": 5, "fallback_rows": 5}, gates.Peak(5, "x")
    strict = GateSettings(**{f"max_{name}": 0.9 for name in names})
    for settings, outcome in ((GateSettings(), "warned"), (strict, "refused")):
        checks = [
            *gates.check_lists(counts, peak, peak, settings, 100, 1),
            gates.check_change(1, settings),
            gates.check_staleness("events", 1, 10 * 86_400, 1e9, settings),
        ]
        assert [check.outcome for check in checks] == ["passed", *[outcome] * 5]


def test_a_log_is_stale_by_its_own_clock():
    checks = [
        gates.check_staleness("events", 1, 8 * 3600, h * 3600, GateSettings()) for h in (6, 12)
    ]
    assert [check.outcome for check in checks] == ["warned", "passed"]


def test_a_refusal_names_the_flag_that_accepts_it():
    refused = [gates.check_lost(100, 3, 3, GateSettings()), gates.check_future(2**33)]
    with pytest.raises(GateError, match=r"97% of the 100.*add --accept lost-lists --accept future"):
        gates.enforce(refused)
    with pytest.raises(GateError, match="add --accept future this once"):
        gates.enforce(gates.accepting(refused, ["lost-lists"]))


def test_the_histories_of_a_few_scored_users_may_shrink():
    rows, before = {"domains.books": 0, "catalog": 1}, {"domains.books": 9, "catalog": 9}
    checks = check_shrinkage(rows, before, GateSettings(), ["domains.books"])
    assert [check.outcome for check in checks] == ["warned", "refused"]


@pytest.mark.parametrize(
    ("had", "has", "outcome"),
    [
        (360, 0, "refused"),
        (360, 200, "passed"),
        (5, 0, "refused"),
        (4, 0, "warned"),
        (4, 1, "passed"),
    ],
)
def test_a_kind_of_event_must_not_vanish(had, has, outcome):
    now, before = {"returns": has, "new": 0}, {"returns": had, "no longer listed": 99}
    (check,) = gates.check_event_kinds(now, before, GateSettings(), True)
    assert (check.outcome, check.flag) == (outcome, "shrink")


def test_a_hint_does_not_ask_for_what_is_set():
    counts, peak = {"rows": 5, "lists": 5, "fallback_rows": 0}, gates.Peak(5, "x")

    def hint(popularity):
        return [*gates.check_lists(counts, peak, peak, GateSettings(), 100, 1, popularity)][
            -1
        ].message

    assert "try 0.25" in hint(0.5) and "try 0.05" in hint(0.1) and "popularity" not in hint(0)


def test_a_failure_shows_none_of_spark_s_error_classes():
    cause = (
        "org.apache.spark.SparkRuntimeException: [CAST_INVALID.INPUT] 'x' is bad. SQLSTATE: 22018"
    )
    assert explained(Py4JError(f"Job aborted\nCaused by: {cause}")) == "Spark failed: 'x' is bad."
