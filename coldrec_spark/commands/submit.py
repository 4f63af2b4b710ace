"""The spark-submit line for the installed Spark."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from coldrec_spark.commands.published import is_local
from coldrec_spark.engine import stack
from coldrec_spark.errors import ConfigError
from coldrec_spark.log import log
from coldrec_spark.settings.loading import Loaded

ENVIRONMENT = "environment"
_IMAGE, _UPLOADS = "spark.kubernetes.container.image", "spark.kubernetes.file.upload.path"


@dataclass(frozen=True)
class Submission:
    loaded: Loaded
    master: str | None
    deploy_mode: str
    archive: str | None
    """What `scripts/pack` built: the nodes then need no install of their own."""
    image: str | None
    local_jars: bool

    def line(self, config: Path, overrides: Sequence[str]) -> str:
        """Its `--packages` and `--conf` arguments also give a `pyspark` shell all that it needs."""
        words, settings = [str(stack.spark_home() / "bin" / "spark-submit")], self._settings()
        if self.master:
            words += ["--master", self.master]
        given = [str(config.absolute())]
        if self.deploy_mode == "cluster":  # the driver finds the config in its working folder
            self._check_cluster_mode()
            words += ["--deploy-mode", "cluster", "--files", config.absolute().as_uri()]
            has_base = "base" in self.loaded.written and not is_local(str(self.loaded.config.base))
            given = [config.name]
            if not has_base:
                given += ["--set", f"base={self.loaded.config.base}"]
        elif self.deploy_mode != "client":
            raise ConfigError("--deploy-mode is client or cluster.")
        if self.archive:
            words += ["--archives", f"{self.archive}#{ENVIRONMENT}"]
        words += self._jars(settings.pop("spark.jars.packages", None))
        words += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
        given += [word for override in overrides for word in ("--set", override)]
        return shlex.join([*words, str(entry_point(self.loaded.config.job)), *given])

    @property
    def _master(self) -> str:
        return self.master or stack.site_properties().get("spark.master", "")

    @property
    def _public(self) -> dict[str, str]:
        """A property that reads the environment is left to the job, so that no secret is
        printed."""
        config, written = self.loaded.config, self.loaded.written.get("spark")
        return {k: v for k, v in config.properties.items() if "${" not in str(written[k])}  # type: ignore[index]

    def _settings(self) -> dict[str, str]:
        is_kubernetes, site = self._master.startswith("k8s:"), stack.site_properties()
        python = "python3" if is_kubernetes else sys.executable
        settings = {"spark.pyspark.python": f"./{ENVIRONMENT}/python" if self.archive else python}
        if self.deploy_mode == "cluster":  # Python lives outside the heap, on the driver too
            # A minimum yields to any size or factor that the site or a properties file sets.
            overheads = (f"spark.{role}.minMemoryOverhead" for role in ("driver", "executor"))
            settings |= {key: "2g" for key in overheads if key not in site}
            if "spark.pyspark.driver.python" in site:
                settings["spark.pyspark.driver.python"] = settings["spark.pyspark.python"]
        elif self.archive or is_kubernetes:
            settings["spark.pyspark.driver.python"] = sys.executable
        if self._master in ("", "yarn"):  # YARN would repeat a run that exits 2 or 3
            settings["spark.yarn.maxAppAttempts"] = "1"
        if is_kubernetes:
            settings["spark.jars.ivy"] = "/tmp/ivy"  # the image's user has no home
            settings |= {_IMAGE: self.image} if self.image else {}
            if not is_local(self.loaded.config.output.path or "") and _UPLOADS not in site:
                settings[_UPLOADS] = self.loaded.config.output.where("_uploads")
        # `--conf` replaces the site's extensions and catalog, so it must repeat them.
        return settings | self._public | stack.delta_properties(site | self._public)

    def _jars(self, more: str | None) -> list[str]:
        """An image with coldrec in it has the jars too."""
        if self.local_jars:
            jars = stack.jars(self._public)
            return ["--jars", ",".join(map(str, jars))] if jars else []
        own = [] if self._master.startswith("k8s:") and not self.archive else stack.packages()
        return ["--packages", ",".join(filter(None, [*own, more]))] if own or more else []

    def _check_cluster_mode(self) -> None:
        config, settings = self.loaded.config, stack.site_properties() | self._settings()
        if self._master != "yarn" and not self._master.startswith("k8s:"):
            raise ConfigError("Python runs in cluster mode only with --master yarn or k8s://HOST.")
        if self._master != "yarn" and _IMAGE not in settings:
            raise ConfigError("Kubernetes needs --image: build one from conf/cluster/Dockerfile.")
        if self._master != "yarn" and _UPLOADS not in settings:
            raise ConfigError(
                f"Kubernetes ships the config through shared storage: set {_UPLOADS} under "
                "`spark:`."
            )
        places = filter(None, [*(source.path for source in config.sources), config.output.path])
        if local := [path for path in places if is_local(path)]:
            log.warning("Every node must have these local paths: %s", ", ".join(local))
        if self.loaded.secrets:
            names = ", ".join(self.loaded.secrets)
            log.warning("The driver needs these in its own environment: %s", names)


def entry_point(job: str) -> Path:
    """`jobs/<job>.py` of a checkout, or its copy in an installed wheel."""
    package = Path(__file__).parents[1]
    return next(
        path
        for path in (package / "jobs" / f"{job}.py", package.parent / "jobs" / f"{job}.py")
        if path.exists()
    )
