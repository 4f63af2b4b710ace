"""The one logger, which the Python API's users know by its name."""

import logging

log = logging.getLogger("coldrec")
