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
from importlib import metadata
from pathlib import Path

from coldrec_spark.engine.locks import holding
from coldrec_spark.errors import ConfigError
from coldrec_spark.log import log

SPARK_MINORS = ("4.0", "4.1")
JAVA_VERSIONS = (17, 21)
DELTA_PROPERTIES = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


def spark_minor(version: str | None = None) -> str:
    if version is None:
        from pyspark.version import __version__

        version = __version__
    minor = ".".join(version.split(".")[:2])
    if minor not in SPARK_MINORS:
        raise ConfigError(f"Spark {version} is not supported: use {' or '.join(SPARK_MINORS)}.")
    return minor


def packages() -> list[str]:
    """The Maven coordinates of Delta and GraphFrames for the installed Python packages."""
    return [
        f"io.delta:delta-spark_{spark_minor()}_2.13:{metadata.version('delta-spark')}",
        f"io.graphframes:graphframes-spark4_2.13:{metadata.version('graphframes-py')}",
    ]


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    advice = "Spark needs Java 17 or 21: install one, and set JAVA_HOME or put it on PATH."
    if java is None:
        raise ConfigError(f"No java in {f'JAVA_HOME ({home})' if home else 'PATH'}. {advice}")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', banner)
    if not found or not JAVA_VERSIONS[0] <= int(found[1]) <= JAVA_VERSIONS[-1]:
        raise ConfigError(
            f"{java} is Java {found[1] if found else 'of no known version'}. {advice}"
        )


def spark_home() -> Path:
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
    if not folder.exists():
        for_maven = {k: v for k, v in properties.items() if k.startswith("spark.jars.")}
        with holding(folder.parent):  # two downloads at once break each other in Ivy's cache
            if not folder.exists():
                _fetch(wanted, for_maven, folder)
    return sorted(folder.glob("*.jar"))


def _fetch(wanted: str, properties: Mapping[str, str], folder: Path) -> None:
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
