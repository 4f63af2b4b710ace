"""The errors that have an exit status of their own.

The first line of a message never holds a user's id or row, so it is safe to store in the
`runs` table. Examples follow on further lines.
"""


class ColdrecError(Exception):
    """A failure that is explained in words, and needs no traceback."""

    exit_status = 1


class ConfigError(ColdrecError):
    """The config, the command line or the installation is wrong."""

    exit_status = 2


class InputError(ColdrecError):
    """An input is missing or malformed."""

    exit_status = 2


class GateError(ColdrecError):
    """A quality gate refused to publish."""

    exit_status = 3
