"""The one grammar of numbers: `9.50`, `1,299.00`, `1.299,00`, `5.00 USD` and `$5`."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import regex

Decimal = Literal[".", ","]
PLAIN = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
"""A number as programs write it."""
CODE = r"^(0[0-9]+|[0-9]{19,})$"
"""Digits that name something, such as a postcode, and would lose by being a number."""

# Three capitals alone are no currency: `SKU 12` and `500 GSM` are text.
_CURRENCIES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY "
    "KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK SGD "
    "THB TRY TWD UAH USD VND ZAR"
)
_CURRENCY = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_CURRENCIES.replace(' ', '|')}|kr\.?|Rs\.?|zł|Kč|Ft|円|元)"
_AMOUNT = regex.compile(
    rf"(?P<sign>[+-])?(?:{_CURRENCY}\s?(?P<sign>[+-])?)?"
    rf"(?P<digits>[0-9.,](?:[0-9.,'’\s]*[0-9.,])?(?:[eE][+-]?[0-9]+)?)(?:\s?{_CURRENCY})?"
)
_NOT_FINITE = re.compile(r"(?i)[+-]?(nan|inf|infinity)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(_\d{3})+(\.\d*)?|[1-9]\d?(_\d\d)+_\d{3}(\.\d*)?")
_PLAIN = re.compile(PLAIN)
_LONGEST = 400


@lru_cache(maxsize=1 << 14)
def _read(text: str, decimal: Decimal) -> float | None:
    if _NOT_FINITE.fullmatch(text):
        return float(text)
    found = _AMOUNT.fullmatch(text.replace("\u2212", "-"))
    if not found or len(found.captures("sign")) > 1:
        return None
    group = "," if decimal == "." else "."
    digits = re.sub(rf"[{group}'’\s]", "_", found["digits"]).replace(",", ".")
    if not (_PLAIN.match(digits) or _GROUPED.fullmatch(digits)):
        return None
    return float((found["sign"] or "") + digits.replace("_", ""))


def number_of(text: str, decimal: Decimal | None = None) -> float | None:
    """The number that a text spells, or None.

    Without a `decimal` the text must speak for itself: 1,5 and 1.234 do, and 1,234 does not.
    """
    if len(text := text.strip()) > _LONGEST:
        return None
    if decimal:
        return _read(text, decimal)
    by_point, by_comma = _read(text, "."), _read(text, ",")
    if by_point is None:
        return by_comma
    return None if by_comma is not None and "," in text else by_point


def numbers_of(texts: pa.Array, decimal: Decimal | None = None) -> pa.Array:
    """`number_of` for a column. Python sees only the distinct texts that are not plain."""
    distinct = pc.dictionary_encode(texts)
    plain = r"^[+-]?[0-9]+$" if decimal == "," else PLAIN
    is_plain = pc.match_substring_regex(distinct.dictionary, plain)
    others = distinct.dictionary.filter(pc.invert(is_plain)).to_pylist()
    read = pa.array([number_of(text, decimal) for text in others], pa.float64())
    values = pc.if_else(is_plain, distinct.dictionary, None).cast(pa.float64())
    return pc.replace_with_mask(values, pc.invert(is_plain), read).take(distinct.indices)


def evidence_of(text: str) -> list[str]:
    """What one text shows of its column.

    `.` and `,` prove that decimal sign. `comma_or_not` is a text like 1,234, and `point_or_not`
    one like 1.234.
    """
    by_point, by_comma = number_of(text, "."), number_of(text, ",")
    if by_point is None and by_comma is None:
        return ["no_number"]
    found = ["number"]
    if re.match(CODE, text):
        found.append("code")
    if not _PLAIN.match(text):
        found.append("spelled_number")
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        found.append("no_integer")
    if by_point is None or by_comma is None:
        found.append("," if by_point is None else ".")
    elif "," in text or "." in text:
        found.append("comma_or_not" if "," in text else "point_or_not")
    return found


def plain_text(number: float) -> str:
    """The shortest text of a number, in which 2.0 is 2."""
    return repr(number).removesuffix(".0")
