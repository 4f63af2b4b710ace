"""The parent of the Python workers in a local session: it imports once what all of them need."""

import gc
import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial


def ending_quietly(serve: Callable[..., int], *arguments: object) -> int:
    """Spark hangs up on a worker that has been idle for a minute, which is no error."""
    try:
        return serve(*arguments)
    except BrokenPipeError:
        return 1


if __name__ == "__main__":
    # Before each task pyspark has every archive on the path read again, Spark's own jar too.
    for entry in [entry for entry in sys.path if entry.endswith(".jar")]:
        sys.path.remove(entry)
    if any("site-packages/pyspark/python" in entry for entry in sys.path):
        sys.path[:] = [entry for entry in sys.path if not entry.endswith(".zip")]
    for entry in [entry for entry in sys.path_importer_cache if entry.endswith((".jar", ".zip"))]:
        del sys.path_importer_cache[entry]
    for module in (
        "pipeline.items.job",
        "pipeline.personal.job",
        "pipeline.cross_domain.job",
        "kernels.topk_numba",
        "kernels.signals_numba",
    ):
        with suppress(ImportError):  # Numba is optional here
            importlib.import_module(f"coldrec_spark.{module}")
    importlib.import_module("coldrec_spark.engine.warming").load_numba()
    daemon = importlib.import_module("pyspark.daemon")
    vars(daemon)["worker"] = partial(ending_quietly, daemon.worker)
    gc.freeze()  # after each task pyspark collects garbage, which would walk all these modules
    daemon.manager()
