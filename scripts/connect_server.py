"""A Spark Connect server on loopback, with Delta's ordinary jars and no plugin.

.venv/bin/python scripts/connect_server.py [PORT]
"""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from coldrec_spark.engine import session, stack

HOST = "127.0.0.1"


@contextmanager
def serving(folder: Path, port: int = 0, properties: Mapping[str, str] = {}) -> Iterator[str]:
    """Yields the server's URL. It is set up like a local session, but without GraphFrames."""
    port = port or free_port()
    jars = [str(jar) for jar in stack.jars({}) if "graphframes" not in jar.name]
    settings = {
        **session.local_properties(jars),
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": str(port),
        **properties,
    }
    del settings["spark.sql.artifact.isolation.enabled"]
    command = [str(stack.spark_home() / "bin" / "spark-submit")]
    command += [f"--conf={key}={value}" for key, value in settings.items()]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    environment = {**os.environ, "PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": HOST}
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(
            command, env=environment, cwd=folder, stdout=log, stderr=log, start_new_session=True
        ) as server,
    ):
        try:
            wait_for(port)
            yield f"sc://{HOST}:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return int(probe.getsockname()[1])


def wait_for(port: int) -> None:
    for _ in range(240):
        with suppress(OSError), socket.create_connection((HOST, port)):
            return
        time.sleep(0.5)
    raise TimeoutError(f"Nothing listens on port {port}.")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = int(sys.argv[1]) if sys.argv[1:] else 15002
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch), chosen) as url:
        print(f"export SPARK_REMOTE={url}", flush=True)
        with suppress(KeyboardInterrupt):
            signal.pause()
