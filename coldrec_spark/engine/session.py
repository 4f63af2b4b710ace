"""The SparkSession of a command: a local one, spark-submit's, or one on a Spark Connect server."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import pyspark
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from coldrec_spark.engine import connect, jvm_output, stack
from coldrec_spark.engine.kind import is_connect
from coldrec_spark.engine.warming import WORKER_DAEMON
from coldrec_spark.log import log
from coldrec_spark.progress import under_way

_DELTA, _GRAPHS = "io/delta/tables/DeltaTable.class", "org/graphframes/GraphFrame.class"
_CLASS_PATH = "spark.driver.extraClassPath"
_BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CGROUP_LIMITS = [Path("/sys/fs/cgroup", n) for n in ("memory.max", "memory/memory.limit_in_bytes")]
# The JVM's optimising compiler shares the cores with the tasks. At its own thresholds it spends
# a quarter of a short run on Spark's planner. The loops over rows soon pass these higher ones.
_JAVA_OPTIONS = (
    "-XX:+UseParallelGC",
    "-XX:Tier4InvocationThreshold=100000",
    "-XX:Tier4MinInvocationThreshold=12000",
    "-XX:Tier4CompileThreshold=300000",
    "-XX:Tier4BackEdgeThreshold=200000",
    "-XX:Tier3InvocationThreshold=1000",
    "-XX:Tier3MinInvocationThreshold=500",
    "-XX:Tier3CompileThreshold=6000",
    # A run loads 20,000 classes, all from the installed jars. Each step by which their space
    # grows would cost a full collection.
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    "-XX:MetaspaceSize=400m",
    # Spark tests each index and each null itself, before Arrow would.
    "-Darrow.enable_unsafe_memory_access=true",
    "-Darrow.enable_null_check_for_get=false",
    "-XX:+UseTransparentHugePages",
)


def machine_bytes() -> int:
    """The memory of this machine, or of this container if that is less."""
    limits = [path.read_text().strip() for path in _CGROUP_LIMITS if path.exists()]
    return min([psutil.virtual_memory().total, *(int(n) for n in limits if n.isdigit())])


def driver_bytes(spark: SparkSession) -> float:
    """What the Python driver may use. YARN and Kubernetes count it against the overhead."""
    if is_connect(spark) or spark.conf.get("spark.submit.deployMode", "client") != "cluster":
        return machine_bytes() / 2

    def size(key: str, default: str) -> int:
        text = str(spark.conf.get(f"spark.driver.{key}", None) or default).lower().rstrip("b")
        return int(text.rstrip("kmgt")) << {"k": 10, "g": 30, "t": 40}.get(text[-1], 20)

    usual = 0.4 if str(spark.conf.get("spark.master")).startswith("k8s") else 0.1
    factor = float(spark.conf.get("spark.driver.memoryOverheadFactor", None) or usual)
    least = size("minMemoryOverhead", "384m")
    return size("memoryOverhead", "0") or max(factor * size("memory", "1g"), least)


def parallelism(spark: SparkSession) -> int:
    """The most cores that a run can have. Under dynamic allocation most are not there yet."""
    setting = spark.conf.get
    if not is_connect(spark) and setting("spark.dynamicAllocation.enabled", "") != "true":
        return max(2, spark.sparkContext.defaultParallelism)
    if executors := setting("spark.dynamicAllocation.maxExecutors", None):
        return max(2, int(executors) * int(setting("spark.executor.cores", None) or 1))
    partitions = str(setting("spark.sql.shuffle.partitions"))  # Databricks may say `auto`
    return int(partitions) if partitions.isdigit() else 200


def has_graphframes(spark: SparkSession) -> bool:
    """Its plugin for Spark Connect drops all but one of Pregel's vertex columns."""
    jvm = None if is_connect(spark) else spark._jvm
    loader = jvm and jvm.Thread.currentThread().getContextClassLoader()
    return loader is not None and loader.getResource(_GRAPHS) is not None


def running_tasks() -> tuple[int, int]:
    """The finished tasks and all tasks of Spark's running stages. Spark Connect tells of none."""
    context = getattr(getattr(pyspark, "SparkContext", None), "_active_spark_context", None)
    if context is None or getattr(context, "_jsc", None) is None:
        return 0, 0
    try:
        tracker = context.statusTracker()
        stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
    except Exception:  # the JVM has died, which the command itself will report
        return 0, 0
    return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)


@contextmanager
def labelled(label: str) -> Iterator[None]:
    """Name the jobs in Spark's UI and event log."""
    spark = SparkSession.getActiveSession()
    if spark is None or is_connect(spark):
        yield
        return
    before = spark.sparkContext.getLocalProperty("spark.job.description")
    spark.sparkContext.setJobDescription(label)
    try:
        yield
    finally:
        spark.sparkContext.setLocalProperty("spark.job.description", before)  # type: ignore[arg-type]


def start(
    name: str, properties: Mapping[str, str] | None = None, catalog_folder: str | None = None
) -> SparkSession:
    """`properties` are the user's, and win over ours.

    With `catalog_folder` the catalog outlives the process: it is Hive's, and kept in that folder
    unless the installation names a metastore.
    """
    given = dict(properties or {})
    stack.spark_minor(pyspark.__version__)
    for echo in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(echo).disabled = True  # they repeat each exception, as JSON
    # No pandas frame of coldrec's passes through pyspark.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    if remote := given.pop("spark.remote", os.environ.get("SPARK_REMOTE")):
        return _adjusted(connect.session_at(remote), given)
    if (active := SparkSession.getActiveSession()) is not None:
        return _adjusted(active, given)
    submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    lasting = {"spark.sql.catalogImplementation": "hive"} if catalog_folder else {}
    ours = _submitted(given, lasting) if submitted else _local(given) | lasting
    if catalog_folder and not submitted and ":/" not in catalog_folder:
        ours["spark.sql.warehouse.dir"] = Path(catalog_folder, "spark-warehouse").as_uri()
        ours["spark.driver.extraJavaOptions"] += f' "-Dderby.system.home={catalog_folder}"'
    given = ours | given
    given |= stack.delta_properties(given)
    builder = SparkSession.builder.config(map={**given})
    if submitted:
        return _checked(builder.getOrCreate())
    with under_way("starting Spark"):
        jvm_output.launch_quietly(given)
        return _checked(builder.appName(name).getOrCreate())


def _checked(spark: SparkSession) -> SparkSession:
    """A broken pair would work for ten commits, and then leave tables that it cannot read."""
    jvm: Any = spark._jvm
    loader = jvm.Thread.currentThread().getContextClassLoader()

    def compiled(name: str) -> bytes:
        found = loader.getResourceAsStream(f"org/apache/spark/sql/{name}.class")
        return bytes(jvm.org.apache.commons.io.IOUtils.toByteArray(found)) if found else b""

    stack.check_delta(
        compiled("delta/Snapshot$"),
        compiled("execution/datasources/parquet/ParquetToSparkSchemaConverter"),
    )
    return spark


def _adjusted(spark: SparkSession, given: Mapping[str, str]) -> SparkSession:
    """A session that is running takes only the properties that do not start the JVM."""
    fixed = []
    for key, value in given.items():
        if spark.conf.get(key, None) != value:
            if spark.conf.isModifiable(key):
                spark.conf.set(key, value)
            else:
                fixed.append(key)
    if fixed:
        log.warning("Spark is running already, so `spark:` cannot set %s.", ", ".join(fixed))
    return spark


def _local(given: dict[str, str]) -> dict[str, str]:
    stack.check_java()
    jars = [str(jar) for jar in stack.jars(given)]
    given.pop("spark.jars.packages", None)
    os.environ["PYSPARK_PYTHON"] = sys.executable
    return local_properties(jars) | _unix_sockets() | without_retries(given.get("spark.master"))


def without_retries(master: str | None) -> dict[str, str]:
    """Spark sorts rows before it deals them, so that a retried task deals them alike.

    Only a local master that names no number of failures never retries a task.
    """
    never_retries = master is None or re.fullmatch(r"local(\[[^,]*\])?", master)
    return {"spark.sql.execution.sortBeforeRepartition": "false"} if never_retries else {}


def _unix_sockets() -> dict[str, str]:
    """Loopback TCP can stall for good when a Python worker and the JVM both fill it.

    Spark 4.0 has nothing else. A socket's path must be short, and only its folder guards it.
    """
    if os.name != "posix" or not os.access("/tmp", os.W_OK):
        return {}
    folder = tempfile.mkdtemp(prefix="coldrec-", dir="/tmp")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return {
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.python.unix.domain.socket.dir": folder,
    }


def local_properties(jars: list[str]) -> dict[str, str]:
    logging = f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}"
    cores, site = psutil.cpu_count() or 2, stack.site_properties()
    return {
        **stack.delta_properties(site),
        **{f"spark.executorEnv.{name}": "1" for name in _BLAS_THREADS},
        # Spark sets this for SQL's Python workers. Set for all, RDDs share those workers.
        "spark.executorEnv.SPARK_SIMPLIFIED_TRACEBACK": "1",
        # A batch's arrays then reuse the last one's memory, which Linux need not clear again.
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 << 20),
        "spark.master": "local[*]",
        "spark.submit.deployMode": "client",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": f"{max(1024, int(0.35 * machine_bytes()) >> 20)}m",
        "spark.driver.maxResultSize": "0",
        _CLASS_PATH: os.pathsep.join([*jars, site.get(_CLASS_PATH, "")]).strip(os.pathsep),
        "spark.driver.extraJavaOptions": " ".join([*_JAVA_OPTIONS, logging]),
        # Larger results take a detour through the block manager.
        "spark.task.maxDirectResultSize": "120m",
        # Each sort and aggregate starts with a page, by default of 64 MB, which the GC then copies.
        "spark.buffer.pageSize": "2m",
        # Kept rows are read several times, and on one machine they cross no network.
        "spark.rdd.compress": "false",
        "spark.shuffle.compress": "false",
        "spark.broadcast.compress": "false",
        # No reader skips rows by their reasons or by a model's bytes, and few of those repeat.
        **{
            f"spark.hadoop.parquet.{switch}#{column}": "false"
            for switch in ("enable.dictionary", "column.statistics.enabled")
            for column in ("reasons.list.element", "data")
        },
        "spark.hadoop.parquet.size.statistics.enabled": "false",
        # coldrec sizes its own partitions and broadcasts, and each guess of Spark's costs a job.
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.autoBroadcastJoinThreshold": "-1",
        "spark.python.daemon.module": WORKER_DAEMON,
        "spark.python.sql.dataFrameDebugging.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        # Spark makes this folder even for a query on paths alone.
        "spark.sql.warehouse.dir": (stack.cache_folder() / "warehouse").as_uri(),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(2 * cores),
        # Isolated sessions compile their generated code anew; one job has no one to isolate.
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.sql.maxPlanStringLength": "2000",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(cores),
        "spark.databricks.delta.snapshotPartitions": "1",
        # Each VACUUM would add two commits that hold nothing.
        "spark.databricks.delta.vacuum.logging.enabled": "false",
    }


def _submitted(given: Mapping[str, str], wanted: Mapping[str, str]) -> dict[str, str]:
    """Only what coldrec cannot run without, and only where the submit line has not set it."""
    from pyspark import SparkContext  # a Spark Connect client has none

    SparkContext._ensure_initialized()
    jvm = SparkContext._jvm
    assert jvm is not None
    submitted = {pair._1(): pair._2() for pair in jvm.org.apache.spark.SparkConf().getAll()}
    # Delta would make 50 tasks to read the log of each table, however small.
    usual = {**wanted, "spark.log.level": "ERROR", "spark.databricks.delta.snapshotPartitions": "2"}
    needed = {key: value for key, value in usual.items() if key not in submitted}
    loader = jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource(_DELTA) is None:
        jars = [jar.as_uri() for jar in stack.jars(given)]
        for jar in jars:
            loader.addURL(jvm.java.net.URL(jar))
        needed["spark.jars"] = ",".join(filter(None, [submitted.get("spark.jars"), *jars]))
    return needed | stack.delta_properties(submitted)
