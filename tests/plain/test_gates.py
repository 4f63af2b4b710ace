import pytest

from coldrec_spark.output.gate_settings import GateSettings
from coldrec_spark.output.gates import check_shrinkage


@pytest.mark.parametrize(
    ("name", "rows", "outcomes"),
    [
        ("catalog", 6, ("passed", "refused", "passed")),
        ("catalog", 4, ("refused", "refused", "passed")),
        ("rules.eligible_items", 0, ("refused", "refused", "passed")),
        ("rules.eligible_items", 1, ("warned", "refused", "passed")),
        ("users", 4, ("warned", "refused", "passed")),
        ("queries", 4, ("warned", "refused", "passed")),
        ("rules.blocked", 0, ("warned", "warned", "warned")),
        ("rules.exclusions", 0, ("warned", "warned", "warned")),
        ("rules.exclusions", 1, ("passed", "passed", "passed")),
    ],
)
def test_an_input_that_had_ten_rows(name, rows, outcomes):
    for limit, outcome in zip((None, 0.1, 1), outcomes, strict=True):
        (check,) = check_shrinkage({name: rows}, {name: 10}, GateSettings(max_shrink=limit))
        assert check.outcome == outcome


def test_a_gate_that_cannot_be_checked_says_so():
    (check,) = check_shrinkage({"catalog": 1}, None, GateSettings())
    assert check.outcome == "warned" and "not checked" in check.message


def test_the_histories_of_a_few_scored_users_may_shrink():
    rows, before = {"domains.books": 0, "catalog": 1}, {"domains.books": 9, "catalog": 9}
    checks = check_shrinkage(rows, before, GateSettings(), ["domains.books"])
    assert [check.outcome for check in checks] == ["warned", "refused"]
