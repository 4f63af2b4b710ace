"""What can be wrong with a cell, in the words of a run and of `Scorer.fit` alike."""

from __future__ import annotations

from coldrec_spark.limits import MAX_FIELD_CHARACTERS, MAX_FIELD_VALUES, MAX_ID_CHARACTERS

LARGEST_NUMBER, LARGEST_IN_A_VECTOR = 1e30, 1e18

EMPTY = "is empty"
LONG_ID = f"is over {MAX_ID_CHARACTERS} bytes long"
OBJECT = "holds an object"
UNLISTED_TYPE = "holds '%s', which `event_types` does not list"
NO_TIME = "is not a date or time"
NO_NUMBER = "is not a number"
NOT_FINITE = "is not finite"
BEYOND = "is not between -{0:g} and {0:g}"
NEGATIVE = "is negative"
BROKEN_VECTOR = "holds something that is not a finite number"
LONG_LIST = f"has over {MAX_FIELD_VALUES:,} values"
LONG_TEXT = f"is over {MAX_FIELD_CHARACTERS:,} characters long"
# These are faults of a whole column.
LISTS = "holds lists, where a row needs one value"
DAY_NUMBERS = "holds a spreadsheet's day numbers. Format it as dates before saving"
