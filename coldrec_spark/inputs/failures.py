"""What Spark raises while it reads an input, in words that name the input and the file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from pyspark.errors import PySparkException

from coldrec_spark.core.errors import InputError
from coldrec_spark.engine.files import unreadable

_FAILED_FILE = re.compile(
    r"(?:error while reading file|Could not read footer for file:) (\S+?)\.?(?:\s|$)"
)


@contextmanager
def explained(label: str, is_users_frame: bool) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if str(error).startswith(label):
            raise
        raise InputError(f"{label}: {error}") from None
    except OSError as error:
        raise InputError(f"{label} cannot be read: {error}") from error
    except Exception as error:  # classic Spark raises Py4J's errors, which Connect does not have
        text = str(error)
        if failed := _FAILED_FILE.search(text):
            cause = [failed[0], *re.findall(r"Caused by: (.*)", text)][-1]
            raise InputError(f"{label}: {unreadable(unquote(failed[1]), cause)}") from error
        if not isinstance(error, PySparkException) or (is_users_frame and not error.getCondition()):
            raise
        cause = text.strip().splitlines()[0]
        hint = " In `where`, compare a text column with 10.0, not 10." * ("CAST_INV" in cause)
        raise InputError(f"{label} cannot be read.{hint}\n  {cause}") from error
