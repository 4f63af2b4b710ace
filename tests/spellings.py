"""Cells and what they mean, for the grammars and for their twins on Spark."""

NUMBERS = {
    "9.50": 9.5,
    "-.5": -0.5,
    "+7": 7,
    "1e3": 1000,
    "1.234": 1.234,
    "1,5": 1.5,
    "1,299.00": 1299,
    "1.299,00 €": 1299,
    "1 299,50 zł": 1299.5,
    "1'299.50": 1299.5,
    "12,34,567": 1234567,
    "5.00 USD": 5,
    "EUR 5": 5,
    "$5": 5,
    "-$5": -5,
    "R$ 5,50": 5.5,
    "\u22123": -3,
    **dict.fromkeys(["1,234", "1,2,3", "3D", "12F", "SKU 12", "500 GSM", "5%", "1_000", "$", ""]),
}

_DATE, _MIDNIGHT = ("2024-12-31T05:00", True), ("2024-12-31T05:00", False)
# In a catalog from New York: the moment in UTC, and whether the cell is a date.
MOMENTS = {
    **dict.fromkeys(["2024-12-31", "2024/12/31", "31.12.2024", "20241231", "45657"], _DATE),
    **dict.fromkeys(["31 Dec 2024", "31-Dec-24", "Tuesday, December 31st, 2024"], _DATE),
    **dict.fromkeys(["2024-12-31 00:00", "2024-12-31T00:00:00", "31/12/2024 12:00 AM"], _MIDNIGHT),
    **dict.fromkeys(["2024-12-31T05:00:00Z", "2024-12-31 05:00:00.25 UTC"], _MIDNIGHT),
    **dict.fromkeys(["2024-12-31T06:00:00+01:00", "2024-12-31T06:00+0100"], _MIDNIGHT),
    **dict.fromkeys(["Tue, 31 Dec 2024 05:00:00 GMT", "20241231T050000Z"], _MIDNIGHT),
    **dict.fromkeys(["1735621200", "1735621200000", "1735621200000000000"], _MIDNIGHT),
    "45657.5": ("2024-12-31T17:00", False),
    "2024": ("2024-01-01T05:00", True),
    "2024-07": ("2024-07-01T04:00", True),
    "2025-03-09 02:30:00": ("2025-03-09T07:30", False),  # the clocks skip it
    "2025-11-02 01:30:00": ("2025-11-02T05:30", False),  # the clocks show it twice
    **dict.fromkeys(["2024-02-30", "2024-12-31 25:00:00", "31 Foo 2024", "soon", "64"]),
}

RULED = {
    "item_id": ["a", "b", "c"],
    "published": ["2025-06-01T03:00:00Z", "2025-06-01", "2025-06-20"],
    "stock": ["9", "10", None],
    "reserved": ["10", "2", "1"],
    "price": ["9.70 USD", "1,299.00", "$5"],
    "size": ["10.0", "7", "9.5"],
    "zip": ["01234", "1234", "99999"],
    "code": ["85123A", "POST", "7"],
    "note": ["5", "ask", "20"],
    "in_stock": ["yes", "no", "yes"],
    "hidden": ["True", "False", None],
    "launch": ["31.12.2024", "01.02.2099", None],
    "serial": ["9007199254740993", "9007199254740992", "1"],
    "details": [{"pages": "99"}, {"pages": "100"}, None],
    "tags": [["x", "y"], [], None],
}
# Each rule on that catalog, in New York, and the items that it allows.
RULES = {
    "stock > reserved": "b",
    "stock - reserved > 0": "b",
    "coalesce(stock, 0) < 10": "ac",
    "price > 10.0": "b",
    "price BETWEEN 5 AND '10'": "ac",
    "cast(price as int) = 9": "a",
    "price LIKE '%USD'": "a",
    "size != '10.0' AND cast(double(size) as int) < 10": "bc",
    "size IN (7, 10)": "ab",
    "zip = '01234'": "a",
    "zip = '1234' OR zip = reserved": "b",
    "code rlike '^[0-9]'": "ac",
    "note != 'ask' AND note > 10": "c",
    "in_stock = 'yes' AND note > 10": "c",
    "in_stock": "ac",
    "NOT coalesce(hidden, false)": "bc",
    "hidden = 'true'": "a",
    "launch <= current_date()": "a",
    "launch > '2025-01-01' AND year(launch) = 2099": "b",
    "datediff(now(), launch) > 0": "a",
    "published >= '2025-06-01'": "bc",
    "published < '2025-06-01T03:30:00Z'": "a",
    "unix_seconds(published) = 1748746800": "a",
    "unix_seconds(now()) - cast(published as long) > 86400": "abc",
    "serial = 9007199254740993": "a",
    "details.pages > 99.5": "b",
    "size(tags) > 0 AND array_contains(tags, 'x')": "a",
    "item_id > 'a' AND stock IS NOT NULL": "b",
}
