"""The largest values that an input may hold, in a run and in a call of the Scorer."""

MAX_FIELD_CHARACTERS = 1_000_000
MAX_FIELD_VALUES = 20_000
MAX_ID_CHARACTERS = 4096
