import pytest

from coldrec_spark.model.cells.conditions import conjuncts, mentions


@pytest.mark.parametrize(
    "parts",
    [
        ["a > 1", "(b = 1 AND c = 2 OR d)", "e BETWEEN 1 AND 2", "f"],
        ["t = 'it\\'s this AND that'", '`or` = "("'],
        ["CASE WHEN a AND b OR c THEN d END", "NOT e"],
        ["a AND b OR c"],
    ],
)
def test_a_condition_is_split_only_where_that_keeps_its_meaning(parts):
    assert conjuncts(" AND ".join(parts)) == parts


def test_a_name_in_a_string_is_no_column():
    assert mentions("`Day` > 1", ["day"]) and not mentions("weekday = 'day'", ["day"])
