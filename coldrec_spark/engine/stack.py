"""The supported versions, and the jars that go with the installed ones."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from coldrec_spark.errors import ConfigError
from coldrec_spark.log import log

SPARK_MINORS = ("4.0", "4.1", "4.2")
DELTA_VERSION, GRAPHFRAMES_VERSION = "4.4.1", "0.12.3"
OLDEST_JAVA = 17
NEWEST_JAVA = {"4.0": 21, "4.1": 21, "4.2": 25}
MISMATCH = (
    "This Delta was built for another Spark, and cannot read a table's log after ten commits. "
    "Replace it with Delta 4.3 or later, or take it out, and coldrec brings its own"
)
EXTENSIONS, CATALOG = "spark.sql.extensions", "spark.sql.catalog.spark_catalog"
_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"


def delta_properties(given: Mapping[str, str]) -> dict[str, str]:
    """Delta's extension after any others, and its catalog unless there is one."""
    extensions = [*re.findall(r"[^\s,]+", given.get(EXTENSIONS, "")), _DELTA_EXTENSION]
    return {
        EXTENSIONS: ",".join(dict.fromkeys(extensions)),
        CATALOG: given.get(CATALOG, "org.apache.spark.sql.delta.catalog.DeltaCatalog"),
    }


def spark_minor(version: str) -> str:
    """A later Spark counts as the last that is known."""
    minor = tuple(int(part) for part in re.findall(r"\d+", version)[:2])
    if minor < (4, 0):
        raise ConfigError(f"Spark {version} is not supported: use 4.0 or later.")
    if (name := ".".join(map(str, minor))) in SPARK_MINORS:
        return name
    log.warning("coldrec is tested up to Spark %s, and this is %s.", SPARK_MINORS[-1], version)
    return SPARK_MINORS[-1]


def use_cluster_s_pyspark() -> None:
    """Where pip has installed none, the one in SPARK_HOME serves."""
    if not find_spec("pyspark") and (home := os.environ.get("SPARK_HOME")):
        sys.path += map(str, Path(home).glob("python/lib/*.zip"))


def site_properties() -> dict[str, str]:
    """What the Spark installation sets for every job."""
    file = Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf", "spark-defaults.conf")
    text = file.read_text() if file.exists() else ""
    return dict(re.findall(r"(?m)^\s*(spark\.[^\s=]+)[ \t=]+(.*?)\s*$", text))


def packages() -> list[str]:
    """The Maven coordinates of Delta and GraphFrames, for the Spark that will run.

    A Spark with a Delta of its own gets neither, as it may not reach Maven.
    """
    own = [jar.name for jar in spark_home().glob("jars/*.jar")]
    paths = (value for key, value in site_properties().items() if re.search("ClassPath|jars", key))
    if any(re.search(r"delta-(spark|lake)|/delta/", name) for name in (*own, *paths)):
        return []
    version = next(name for name in own if name.startswith("spark-core_")).split("-")[2]
    return [
        f"io.delta:delta-spark_{spark_minor(version)}_2.13:{DELTA_VERSION}",
        f"io.graphframes:graphframes-spark4_2.13:{GRAPHFRAMES_VERSION}",
    ]


def check_delta(snapshot: bytes, converter: bytes) -> None:
    """From two compiled classes: Delta's Snapshot, and Spark's ParquetToSparkSchemaConverter.

    To read a log checkpoint, some Deltas call the converter with a row of booleans, whose length
    some Sparks have changed. A build that is mended on either side passes.
    """
    if any(call not in converter for call in re.findall(rb"\(Z{5,}\)V", snapshot)):
        raise ConfigError(f"{MISMATCH}.")


def check_java() -> None:
    import pyspark

    home = os.environ.get("JAVA_HOME")
    newest = NEWEST_JAVA.get(
        ".".join(pyspark.__version__.split(".")[:2]), max(NEWEST_JAVA.values())
    )
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    advice = (
        "Spark needs Java 17 or 21, and from Spark 4.2 also takes 25: install one, and set "
        "JAVA_HOME or put it on PATH."
    )
    if java is None:
        raise ConfigError(f"No java in {f'JAVA_HOME ({home})' if home else 'PATH'}. {advice}")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', banner)
    if not found or not OLDEST_JAVA <= int(found[1]) <= newest:
        raise ConfigError(
            f"{java} is Java {found[1] if found else 'of no known version'}. {advice}"
        )


def spark_home() -> Path:
    if not find_spec("pyspark"):
        raise ConfigError("There is no pyspark: set SPARK_HOME to the cluster's Spark.")
    from pyspark.find_spark_home import _find_spark_home

    return Path(_find_spark_home())


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "coldrec")


def jars(properties: Mapping[str, str]) -> list[Path]:
    """The jars in COLDREC_JARS, or else those that Maven gives, fetched once and kept.

    `spark.jars.packages` would resolve them at each start and put them all on the Python
    workers' path, where each task pays for reading them again.
    """
    if given := os.environ.get("COLDREC_JARS"):
        if not (found := sorted(Path(given).glob("*.jar"))):
            raise ConfigError(f"COLDREC_JARS is {given}, which holds no jar.")
        return found
    wanted = ",".join(filter(None, [*packages(), properties.get("spark.jars.packages")]))
    folder = cache_folder() / f"jars-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"
    if wanted and not folder.exists():
        from coldrec_spark.engine.locks import holding

        for_maven = {k: v for k, v in properties.items() if k.startswith("spark.jars.")}
        with holding(folder.parent):  # two downloads at once break each other in Ivy's cache
            if not folder.exists():
                fetch(wanted, for_maven, folder)
    return sorted(folder.glob("*.jar"))


def fetch(wanted: str, properties: Mapping[str, str], folder: Path) -> None:
    log.info("fetching %s (once)", wanted)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        script, fetched = Path(scratch, "paths.py"), Path(scratch, "jars")
        script.write_text("import sys; print(*sys.path, sep='\\n')")
        command = [str(spark_home() / "bin" / "spark-submit"), "--master", "local"]
        command += [f"--conf={key}={value}" for key, value in properties.items()]
        done = subprocess.run(
            [*command, "--packages", wanted, str(script)],
            env={**os.environ, "PYSPARK_PYTHON": sys.executable},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise ConfigError(
                f"Maven did not give {wanted}. Behind a mirror, set DEFAULT_ARTIFACT_REPOSITORY; "
                f"offline, set COLDREC_JARS to a folder of the jars.\n{done.stderr[-1500:]}"
            )
        in_spark = {_artifact(jar.name) for jar in (spark_home() / "jars").glob("*.jar")}
        fetched.mkdir()
        for jar in (Path(line) for line in done.stdout.splitlines() if line.endswith(".jar")):
            # Ivy names a jar group_artifact-version. Spark's own copy of a library must win.
            if not in_spark & {_artifact(jar.name), _artifact(jar.name.partition("_")[2])}:
                shutil.copy(jar, fetched)
        if not folder.exists():  # where there are no locks, another run may have been faster
            fetched.rename(folder)


def _artifact(file_name: str) -> str:
    return re.sub(r"-\d[^_]*\.jar$", "", file_name)
