import json

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark.commands.export.arrow_text import as_json, lines

ENTRY = pa.struct({"rank": pa.int32(), "score": pa.float64(), "reasons": pa.list_(pa.string())})
ENTRIES = st.fixed_dictionaries(
    {
        "rank": st.integers(0, 99),
        "score": st.floats(allow_nan=False, allow_infinity=False)
        | st.integers(0, 10**12).map(float),
        "reasons": st.none() | st.lists(st.text(), max_size=3),
    }
)


@given(st.lists(st.lists(ENTRIES, max_size=3), min_size=2, max_size=5))
def test_columns_become_the_json_of_their_rows(rows):
    text = lines(as_json(pa.array(rows, pa.list_(ENTRY))[1:])).to_pybytes()
    expected = [
        [{k: v for k, v in one.items() if v is not None} for one in row] for row in rows[1:]
    ]
    assert [json.loads(line) for line in text.split(b"\n")[:-1]] == expected
