import gzip
import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from coldrec_spark import InputError
from coldrec_spark.inputs.reading import Period, read_input
from coldrec_spark.settings.source import Shape, Source

SHAPE = Shape(
    {"item_id": "id", "text": "any"}, {"time": "time", "count": "count", "vector": "vector"}
)
HEADER = "item_id,text,time,count\n"
CLEAN = HEADER + '0042,"a, ""b""\nc",2024-12-31,1.5\nnull,café,2024-01-02,2\n'
DECEMBER, JANUARY = datetime(2024, 12, 31, tzinfo=UTC), datetime(2024, 1, 2, tzinfo=UTC)
EXPECTED = [("0042", 'a, "b"\nc', DECEMBER, 1.5), ("null", "café", JANUARY, 2)]


@pytest.fixture
def read(spark, tmp_path):
    def read_file(content, name="in.csv", period=None, **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_input(
            spark, "catalog", Source(path=str(tmp_path / name), **settings), SHAPE, period
        )

    return read_file


def rows(found, *names):
    table = found.frame.select(*(names or ("item_id", "text", "time", "count"))).toArrow()
    return sorted(tuple(row.values()) for row in table.to_pylist())


UNTIDY = (
    "\ufeffExport of May\r\n\r\nCount; Item ID ;TEXT;Time\r\n"
    '1,5;0042;"a, ""b""\nc";31.12.2024\r\n;;;\r\n\r\n2; null ;café;02.01.2024;\r\n'
)
LINES = [
    {"item_id": i, "text": t, "time": int(d.timestamp() * 1000), "count": n}
    for i, t, d, n in EXPECTED
]


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("in [1].csv", "\ufeff" + CLEAN, {}),
        ("in.csv", UNTIDY, {}),
        ("in.csv", CLEAN.replace("count\n", "count\r\n"), {}),
        ("at 10:00.csv.gz", gzip.compress(CLEAN.encode()), {}),
        ("in.csv", CLEAN.encode("cp1252"), {"encoding": "windows-1252"}),
        (
            "in.txt",
            CLEAN.replace(",", "\t").replace("a\t", "a,").encode("utf-16"),
            {"encoding": "utf-16"},
        ),
        (
            "in.dat",
            CLEAN.removeprefix(HEADER).replace(",", "::").replace("a::", "a,"),
            {"options": {"sep": "::", "quote": '"'}, "names": ["item_id", "text", "time", "count"]},
        ),
        (
            "in.csv",
            "'0042','a, \"b\"\nc',1735603200,1.5,NULL\n'null','café',1704153600,2,'it\\'s'\n",
            {
                "options": {"header": False, "quote": "'", "escape": "\\", "nullValue": "NULL"},
                "columns": {"item_id": 0, "text": 1, "time": 2, "count": 3},
            },
        ),
        ("in.jsonl", "\n".join(map(json.dumps, LINES)), {}),
    ],
    ids=[
        "bom",
        "untidy",
        "mixed-line-ends",
        "gzip",
        "cp1252",
        "utf16-tabs",
        "colons",
        "sql-dump",
        "json",
    ],
)
def test_untidy_files_equal_the_clean_one(read, name, content, settings):
    assert rows(read(content, name, **settings)) == EXPECTED


def test_a_folder_of_parts_with_different_orders(read, tmp_path):
    (tmp_path / "parts").mkdir()
    parts = {
        "a.csv": CLEAN.rpartition("null")[0],
        "b.csv": "time,count,text,item_id\n2024-01-02,2,café,null",
        "_SUCCESS": "",
    }
    for name, text in parts.items():
        (tmp_path / "parts" / name).write_text(text)
    assert rows(read(None, "parts")) == EXPECTED


def test_typed_files_keep_their_ids(read, tmp_path):
    table = pa.table({"item_id": [42.0, 1e15], "text": ["a", "b"], "time": [DECEMBER.date(), None]})
    pq.write_table(table, tmp_path / "in.parquet")
    assert rows(read(None, "in.parquet"), "item_id", "time") == [
        ("1000000000000000", None),
        ("42", DECEMBER),
    ]
    assert rows(read('{"item_id": 9223372036854775809, "text": "a"}', "in.jsonl"), "item_id") == [
        ("9223372036854775809",)
    ]


def test_a_date_may_be_a_year_or_a_day_number_and_quotes_may_end_a_line(spark, tmp_path):
    (tmp_path / "in.csv").write_bytes(b'published,item_id\r\n45657,"a"\r\n2024,"b"\r\n')
    shape = Shape({"item_id": "id", "published": "date"})
    found = read_input(spark, "catalog", Source(path=str(tmp_path / "in.csv")), shape)
    assert rows(found, "item_id", "published") == [("a", DECEMBER), ("b", JANUARY.replace(day=1))]


def test_spellings_of_one_moment(read):
    spellings = [
        "2024-12-31T00:00:00Z",
        "2024-12-31 00:00",
        "2024-12-31T01:00:00+01:00",
        "2024/12/31",
        "20241231",
        "31 Dec 2024",
        "31-Dec-24",
        "December 31, 2024",
        "12/31/2024 12:00 AM",
        "1735603200",
        "1735603200000",
    ]
    text = "".join(f'{at},x,"{one}",1\n' for at, one in enumerate([*spellings, "01/02/2024"]))
    assert rows(read(HEADER + text), "time") == [(JANUARY,)] + [(DECEMBER,)] * len(spellings)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"catalog \(.*in.csv\) does not exist"),
        ("", "is empty"),
        (HEADER, "is empty"),
        ("item,text\n1,a", r"(?s)no column 'item_id'.*Did you mean 'item'"),
        (CLEAN.encode("cp1252"), "`encoding`"),
        (CLEAN.encode("utf-16"), "`encoding`"),
        (HEADER.encode() + b"1,a,,1\n" * 20_000 + b"2,caf\xe9,,1\n", "`encoding`"),
        (
            HEADER + "1,a,01/02/2024,1",
            r"(?s)'time' can be read in two ways.*`date_order`.*01/02/2024",
        ),
        (HEADER + "1,a,45657.5,1", "spreadsheet's day numbers"),
        (HEADER + '1,a,,"1,234"', r"(?s)`decimal`.*1,234"),
        (
            HEADER + "1,a,,NaN\n2,a,,-1\n3,a,,1,extra\n4,a\n,a,,1\n5,a,,1",
            r"(?s)5 of 6 rows.*'count' is not finite.*is negative.*have 4 "
            r"cells.*have 4 cells.*'item_id' is empty",
        ),
        ('item_id\ttext\n1\t"open\n2\tb\n3\t12"\n', 'swallows the next rows.*quote: ""'),
        ('item_id;text\n1;"a \\"b\\"; c"\n', "options: {escape"),
        ('{"item_id": 1, "text": "a"}', "`format: jsonl`"),
        (HEADER + "1,a,31.12.2024,1\n2,a,64,1", "(?s)1 of 2 rows.*`date_format`.*time: null.*,64,"),
        ('item_id,text\n1,"open\n2,"b"\n3,c\n', "unclosed quote"),
        (
            'item_id,text,vector\n1,a,"[1,2]"\n2,a,"[1,2]"\nodd,a,[1]\n',
            r"(?s)has 1 numbers, not 2.*odd",
        ),
        (f"item_id,text\n1,{'x' * 1_000_001}", "over 1,000,000 characters"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_where_the_period_and_tolerated_rows(read):
    text = HEADER + (
        "1,\ufffd,2024-01-02,3.5\n2,a,2024-01-02,1\n3,a,2024-12-31,9\n"
        "4,a,2020-01-01,9\n5,a,2024-01-02,x\n"
    )
    period = Period("time", int(DECEMBER.timestamp()), int(JANUARY.timestamp()))
    found = read(text, period=period, where="count >= 2", max_bad_share=0.3)
    assert rows(found, "item_id", "text") == [("1", "\ufffd")]
    assert found.skipped == {"outside_period": 2, "bad": 1}
    assert found.rejected.collect() == [
        ("in.csv", "column 'count' is not a number", "5,a,2024-01-02,x", None)
    ]


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("EEE MMM dd HH:mm:ss Z yyyy", "Mon Dec 30 17:00:00 -0700 2024"),
        ("%d%m%Y at %Hh", "31122024 at 00h"),
    ],
)
def test_dates_in_a_pattern(read, pattern, text):
    found = read(f"{HEADER}1,a,{text},1\n2,a,0000-00-00 00:00:00,1", date_format=pattern)
    assert rows(found, "item_id", "time") == [("1", DECEMBER), ("2", None)]


def test_a_column_is_switched_off_or_pointed_out(read, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_old.csv").write_text("item_id,text\n9,z")
    (tmp_path / "parts" / "a.csv").write_text("item_id,text,count,TIMESTAMP\n1,a,yes,5\n2,b,no,6")
    found = read(None, "parts", columns={"count": None}, where="count = 'yes'")
    assert rows(found, "*") == [("1", "a", "5")]
    assert "`columns: {time: timestamp}`" in found.warnings[0]
    assert "_old.csv is not read" in found.warnings[1]


def test_a_well_formed_cell_may_look_like_rows(read):
    cells = ["Sieb\nFarben: blau;rot", '"Sieb\nblau']
    text = "".join(
        f'{at};"{cell.replace(chr(34), 2 * chr(34))}"\n' for at, cell in enumerate(cells)
    )
    assert rows(read(f"item_id;text\n{text}"), "text") == sorted((cell,) for cell in cells)


def test_where_compares_numbers_as_numbers(read):
    text = 'item_id,text,stock,price\n1,a,9,"1,299.00"\n2,a,10,$5\n3,b,ask,7\n'
    found = read(text, where="text = 'a' AND stock > 9 AND price < stock")
    assert rows(found, "item_id", "price") == [("2", "$5")]
    with pytest.raises(InputError, match=r"(?s)in.csv.*`where` needs a number in column 'stock'"):
        read(None, where="stock > 9")
    with pytest.raises(InputError, match=r"cannot be read.\n  A column.*`stok`[^\[]*\[`stock`"):
        read(None, where="stok > 9")


def test_a_bad_row_of_a_typed_file_has_its_names_and_its_user(spark, tmp_path):
    pq.write_table(pa.table({"user_id": [7, 8], "item_id": ["a", None]}), tmp_path / "in.parquet")
    source = Source(path=str(tmp_path / "in.parquet"), max_bad_share=0.5)
    found = read_input(spark, "events", source, Shape({"user_id": "user", "item_id": "id"}))
    assert found.rejected.select("row", "user_id").collect() == [('{"user_id":"8"}', "8")]


def test_times_that_are_only_positions(read):
    found = read(HEADER + "1,a,0,1\n2,a,7,1")
    assert (found.rows, found.latest) == (2, 7) and "small numbers" in found.warnings[0]


def test_nested_json(read):
    order = {"text": [["a", "b"], ["c"]], "lines": [{"sku": 7, "n": 2}, {"sku": 8, "n": 3}]}
    found = read(json.dumps(order), "in.json", columns={"item_id": "lines.sku", "count": "lines.n"})
    letters = ["a", "b", "c"]
    assert rows(found, "item_id", "count", "text") == [("7", 2, letters), ("8", 3, letters)]
    with pytest.raises(InputError, match=r"(?s)'lines' holds objects.*lines.sku"):
        read(None, "in.json", columns={"item_id": "lines"})


def test_an_open_quote_in_parts_with_odd_names(read, tmp_path):
    for folder, text in {"a b+é%": '1,"open\n2,b\n', "c": '3,"two\nlines"\n'}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "my part.csv").write_text(f"item_id,text\n{text}")
    with pytest.raises(InputError, match=r"(?s)never closed.*a b\+é%/my part.csv"):
        read(None, "")
