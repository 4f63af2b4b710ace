"""One clear line for a failure of the machine or of Spark, in place of a Java stack trace."""

from __future__ import annotations

import re

from coldrec_spark.engine.messages import without_error_classes
from coldrec_spark.engine.stack import MISMATCH
from coldrec_spark.errors import ColdrecError

_CAUSES = {
    "No space left on device|Disk quota exceeded": (
        "There is no space left on the disk. Free some in the output and in spark.local.dir"
    ),
    "Read-only file system": "The output, or a folder that Spark needs, is read-only",
    "Permission denied|AccessDenied|AccessControlException": "Permission to a file is denied",
    "OutOfMemoryError": "Spark ran out of memory. Raise spark.driver.memory or the executors'",
    "SparkContext was shut down": (
        "Spark stopped in mid-run, most often for lack of memory. Raise spark.driver.memory, or "
        "set spark.log.level to ERROR under `spark:` to see the cause"
    ),
    "NoSuchMethodError.*ParquetToSparkSchemaConverter": MISMATCH,
    "XSDB6": "Another process has the local catalog open. Wait for it, or use output.path",
    "FAILED_READ_FILE|ChecksumException|is not a Parquet file|JsonParseException|JsonEOF": (
        "A file is corrupt or missing"
    ),
}
_FOREIGN = ("py4j", "pyspark", "delta", "deltalake", "_internal", "grpc", "pyarrow")
_PATH = re.compile(r"(?:\b\w+:/{1,3}|(?<=[ '])/)[^\s'\"()]+/[^\s'\"(),]*[^\s'\"(),.:]")


def explained(error: BaseException) -> str | None:
    """What to tell the user, or None for a fault in coldrec, which needs its traceback."""
    if isinstance(error, ColdrecError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "The command was interrupted."
    if not isinstance(error, OSError) and type(error).__module__.split(".")[0] not in _FOREIGN:
        return None
    text = str(error)
    lines = [line.strip(": ") for line in text.splitlines() if line and not line[0].isspace()]
    for pattern, cause in _CAUSES.items():
        if found := [line for line in lines if re.search(pattern, line)]:
            path = _PATH.search(" ".join(found))
            return f"{cause}{f' ({path[0]})' if path else ''}."
    if isinstance(error, OSError):
        return text
    if "Traceback (most recent call last)" in text:
        return None
    causes = [line.removeprefix("Caused by: ") for line in lines if line.startswith("Caused by: ")]
    told = [line for line in lines if not line.startswith("An error occurred while")]
    cause = (causes[-1:] or told or [repr(error)])[0]
    return f"Spark failed: {without_error_classes(cause)[:400]}"
