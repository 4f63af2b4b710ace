"""The bytes of a text file, as text."""

from __future__ import annotations

import codecs
import re

from pyspark.sql import SparkSession

from coldrec_spark.errors import InputError
from coldrec_spark.settings.source import Source

_BASIC_CHARSETS = ("utf-8", "ascii", "iso8859-1", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decoded(head: bytes, source: Source, label: str) -> str:
    """The start of a file as text. It may end inside a character."""
    if head.startswith(b"PAR1\x15"):
        raise InputError(f"{label} holds Parquet. Set `format: parquet` on this input.")
    try:
        text = codecs.getincrementaldecoder(source.encoding)().decode(head)
    except UnicodeError:
        raise undecodable(source, label) from None
    if text[:100].count("\0") > 4:  # UTF-16 without a byte-order mark decodes, to this
        raise undecodable(source, label)
    return text.removeprefix("\ufeff")


def undecodable(source: Source, label: str) -> InputError:
    return InputError(
        f"{label} holds bytes that are not {source.encoding} text. Set `encoding` on this input, "
        "for example to windows-1252 or utf-16."
    )


def java_charset(spark: SparkSession, source: Source) -> str:
    if source.encoding not in _BASIC_CHARSETS:
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")
    name = source.encoding.replace("iso8859", "iso-8859").replace("ascii", "us-ascii")
    return re.sub(r"-([lb]e)$", r"\1", name)
