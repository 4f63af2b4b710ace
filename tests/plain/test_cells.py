"""The grammars of numbers and moments, and the types that a column's values give it."""

from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest
from spellings import MOMENTS, NUMBERS

from coldrec_spark import ConfigError, InputError
from coldrec_spark.model.cells import moments, numbers, types
from coldrec_spark.model.cells.moments import Spelling
from coldrec_spark.model.rules.availability import plain_facts
from coldrec_spark.model.rules.filters import Values
from coldrec_spark.model.rules.newness import is_new
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.settings.source import IN_MEMORY

NEW_YORK = "America/New_York"


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def test_numbers():
    assert {text: numbers.number_of(text) for text in NUMBERS} == NUMBERS
    assert numbers.numbers_of(pa.array([*NUMBERS, None])).to_pylist() == [*NUMBERS.values(), None]
    texts = pa.array(["1,234", "1.234", "1,5", "1.5", "7"])
    assert numbers.numbers_of(texts, ",").to_pylist() == [1.234, 1234, 1.5, None, 7]
    assert numbers.numbers_of(texts, ".").to_pylist() == [1234, 1.234, None, 1.5, 7]


def test_moments_one_by_one_and_as_a_column():
    spelling = Spelling(NEW_YORK, takes_years=True)
    column = zip(*moments.moments_of(pa.array(list(MOMENTS)), spelling), strict=True)
    for (text, expected), (at, is_date) in zip(MOMENTS.items(), column, strict=True):
        wanted = expected and (seconds(expected[0]), expected[1])
        assert moments.moment_of_text(text, spelling) == wanted, text
        assert (None if np.isnan(at) else (at, is_date)) == wanted, text


def test_arrow_s_fast_path_crosses_changes_of_the_clocks():
    walls = np.arange("2025-03-08", "2025-11-04", 1801, "datetime64[s]")
    expected = [moments.of_date(wall, NEW_YORK).seconds for wall in walls.tolist()]
    for column in (pa.array(walls), pa.array(walls.astype(str))):
        assert moments.moments_of(column, Spelling(NEW_YORK))[0].tolist() == expected


@pytest.mark.parametrize(
    ("pattern", "text", "iso"),
    [
        (
            "EEE MMM dd HH:mm:ss Z yyyy",
            "Mon Dec 30 17:00:00 -0700 2024",
            "2024-12-31T00:00:00+00:00",
        ),
        ("%d%m%Y at %Hh", "31122024 at 00h", "2024-12-31T00:00:00"),
        ("dd/MM/yy[ h:mm a]", "01/02/24", "2024-02-01"),
        ("dd/MM/yy[ h:mm a]", "01/02/24 3:04 pm", "2024-02-01T15:04:00"),
        ("yyyy-DDD'T'HH", "2024-060T05", "2024-02-29T05:00:00"),
        ("%Y/%m", "2024/13", None),
    ],
)
def test_a_date_format(pattern, text, iso):
    assert moments.as_iso(text, pattern=pattern) == iso


def test_a_letter_that_is_not_known_is_named():
    with pytest.raises(ConfigError, match="date_format: the letter 'Q'"):
        moments.as_iso("2024 1", pattern="yyyy Q")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["9", "10", "", "NA", None], "integer"),
        (["9.50", "1,299.00", "$5"], "number"),
        (["01234", "98765"], "text"),
        (["9", "lots"], "text"),
        (["True", "false"], "flag"),
        (["yes", "no"], "text"),
        (["2025-01-01", "31 Dec 2024"], "date"),
        (["2025-01-01", "2025-01-01T00:00:00"], "moment"),
        (["2025-13-45"], "text"),
        ([""], "text"),
    ],
)
def test_all_values_give_a_column_its_kind(cells, kind):
    assert types.kind_of(types.evidence_in(pa.array(cells))) == kind


def test_one_value_settles_a_column_and_without_one_the_user_is_asked():
    def decimal(*cells, is_count=False):
        evidence = types.evidence_in(pa.array(cells))
        return types.as_numbers(types.ColumnType(), evidence, IN_MEMORY, "n", is_count).decimal

    assert [decimal("1,234", other) for other in ("1,5", "1.5", "1.234.567")] == [",", ".", ","]
    assert decimal("3.500") is None
    for cells, is_count in ((["1,234"], False), (["3.500"], True), (["1,5", "1.5"], False)):
        with pytest.raises(InputError, match=r"in two ways. Set `decimal`"):
            decimal(*cells, is_count=is_count)


def test_a_filter_compares_numbers_as_numbers_and_codes_as_text():
    settings = PersonalSettings(scope="all", attributes=("price", "zip"))
    rows = [("9.50", "01234"), ("1,299.00", "1234"), ("5.00 USD", "x"), (None, None)]
    listed = [[[price], [code]] for price, code in rows]
    facts = plain_facts(pa.array(list("abcd")), listed=listed)

    def meeting(name, wanted):
        return np.flatnonzero(Values.of(facts, settings, name).meeting(wanted, name)).tolist()

    assert meeting("price", 9.5) == meeting("price", "9.5") == meeting("price", "9.50") == [0]
    assert meeting("price", {"min": 1000}) == meeting("price", {"min": "1,000.00"}) == [1]
    assert meeting("price", [5, 1299, 10**400]) == [1, 2]
    assert meeting("price", {"max": 10**400}) == [0, 1, 2]
    assert (meeting("zip", "01234"), meeting("zip", 1234)) == ([0], [1])
    with pytest.raises(InputError, match="needs a number"):
        meeting("price", {"min": "cheap"})


def test_the_timezone_places_the_settings_and_the_days_of_newness():
    boost = {"where": "true", "factor": 2, "from": "2025-03-01", "until": date(2025, 3, 31)}
    given = {"scope": "all", "timezone": NEW_YORK, "rules": {"boosts": [boost]}}
    settings = PersonalSettings(**given, as_of="2025-03-31", new_within_days=30)
    assert settings.moment == seconds("2025-04-01T03:59:59")
    assert settings.first_new_moment == seconds("2025-03-01T05:00")
    assert settings.rules.boosts[0].start.timestamp() == seconds("2025-03-01T05:00")
    assert settings.rules.boosts[0].until == settings.as_of
    assert PersonalSettings.model_validate(settings.model_dump(mode="json")) == settings

    at_noon = PersonalSettings(**given, as_of="2025-06-30T12:00")
    published = np.array([seconds("2025-05-31T04:00")] * 2 + [seconds("2025-05-30T04:00"), np.nan])
    is_date = np.array([True, False, True, False])
    assert is_new(at_noon, published, is_date).tolist() == [True, False, False, False]
