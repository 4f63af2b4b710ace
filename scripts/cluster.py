"""Run the three jobs on a Spark standalone cluster on loopback, and compare with `local[*]`.

    .venv/bin/python scripts/cluster.py [FOLDER]

The executors run a bare Python that cannot import coldrec, and get it from the archive.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil
from connect_server import HOST, free_port, wait_for
from deltalake import DeltaTable
from demo_data import write_all
from pack import pack

from coldrec_spark import columns
from coldrec_spark.commands.submit import Submission
from coldrec_spark.engine import stack
from coldrec_spark.settings.loading import load

ROOT = Path(__file__).resolve().parents[1]
BLOCK_BY_BLOCK = ("engine.broadcast_mb=0", "engine.block_mb=0.02")
WHOLE_ONLY = {"personal": ("audiences=null", "shelves=null")}
KILL_AFTER = {"items": "known items:", "personal": "known items:", "cross_domain": "row blocks:"}
EXECUTOR_CLASS = "org.apache.spark.executor.CoarseGrainedExecutorBackend"
# Five JVMs on one small machine: the optimising compiler would starve a small job.
SHORT_LIVED = (
    "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
SMALL = {
    "spark.executor.memory": "1g",
    "spark.sql.shuffle.partitions": "2",
    "spark.driver.extraJavaOptions": SHORT_LIVED,
    "spark.executor.extraJavaOptions": SHORT_LIVED,
}


@dataclass(frozen=True)
class Cluster:
    url: str
    properties: Mapping[str, str]
    archive: Path
    workers: Sequence[subprocess.Popen[bytes]]

    def submit(self, job: str, config: Path, overrides: Sequence[str], kill: bool) -> None:
        """With `kill`, one executor dies in the stage after the job's KILL_AFTER."""
        properties = {
            "spark.driver.host": HOST,
            "spark.driver.bindAddress": HOST,
            "spark.ui.enabled": "false",
            "spark.databricks.delta.snapshotPartitions": "1",
            **self.properties,
        }
        loaded = load(config, None, [*overrides, f"spark={json.dumps(properties)}"])
        submission = Submission(loaded, self.url, "client", str(self.archive), None, True)
        line = submission.line(config, overrides)
        environment = {**os.environ, "SPARK_LOCAL_IP": HOST}
        with subprocess.Popen(
            shlex.split(line),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as run:
            assert run.stdout
            for text in run.stdout:
                print(text, end="", flush=True)
                if kill and KILL_AFTER[job] in text:
                    time.sleep(1)
                    executor = self.executor()
                    executor.kill()
                    kill = False
                    print(f"killed executor process {executor.pid}", flush=True)
        if run.returncode or kill:
            raise RuntimeError(f"exit status {run.returncode}; executor still to kill: {kill}")

    def executor(self) -> psutil.Process:
        """A worker also has other children, such as those that unpack or clean up, and its executor
        may not have started yet."""
        for _ in range(600):
            for worker in self.workers:
                for child in psutil.Process(worker.pid).children():
                    with suppress(psutil.NoSuchProcess):
                        if EXECUTOR_CLASS in child.cmdline():
                            return child
            time.sleep(0.1)
        raise RuntimeError("No worker has started an executor.")


@contextmanager
def standalone(folder: Path, properties: Mapping[str, str] = SMALL) -> Iterator[Cluster]:
    """A master and two workers of one core each."""
    venv.create(folder / "bare", symlinks=True)
    bare = folder / "bare" / "bin" / "python"
    if not subprocess.run(
        [bare, "-c", "import coldrec_spark"], cwd=folder, capture_output=True, check=False
    ).returncode:
        raise RuntimeError("The executors' Python can import coldrec without the archive.")
    pack(folder / "coldrec-env.tar.gz", compression=0)
    port = free_port()
    url = f"spark://{HOST}:{port}"
    environment = {
        **{name: os.environ[name] for name in ("PATH", "HOME", "JAVA_HOME") if name in os.environ},
        "SPARK_HOME": str(stack.spark_home()),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_DAEMON_JAVA_OPTS": f"{SHORT_LIVED} -Dspark.master.rest.enabled=false",
        "COLDREC_PYTHON": str(bare),
    }
    started: list[subprocess.Popen[bytes]] = []

    def start(role: str, *arguments: str) -> None:
        command = [
            str(stack.spark_home() / "bin" / "spark-class"),
            f"org.apache.spark.deploy.{role.lower()}.{role}",
        ]
        with (folder / f"daemon-{len(started)}.log").open("w") as log:
            words = [*command, "--host", HOST, "--webui-port", "0", *arguments]
            started.append(
                subprocess.Popen(words, env=environment, cwd=folder, stdout=log, stderr=log)
            )

    try:
        start("Master", "--port", str(port))
        wait_for(port)
        for number in (1, 2):
            start(
                "Worker",
                "--cores",
                "1",
                "--memory",
                properties["spark.executor.memory"],
                "--work-dir",
                str(folder / f"worker-{number}"),
                url,
            )
        yield Cluster(url, properties, folder / "coldrec-env.tar.gz", started[1:])
    finally:
        for daemon in started:
            with suppress(psutil.NoSuchProcess):
                for child in psutil.Process(daemon.pid).children(recursive=True):
                    child.kill()
            daemon.kill()
            daemon.wait()


def assert_same_lists(job: str, output: Path, expected: Path) -> None:
    table = columns.LISTS[job]
    order = [columns.LIST_KEYS[table], "rank"]
    ours, theirs = (
        DeltaTable(path / table)
        .to_pandas()
        .sort_values(order, ignore_index=True)[[*order, "item_id", "score"]]
        for path in (output, expected)
    )
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4)
    print(f"{job}: the {len(ours):,} rows in {output.name} equal those of local[*]", flush=True)


def local_output(job: str, folder: Path) -> Path:
    """Of the job's demo on `local[*]`. It is made at the first call."""
    if not (output := folder / f"{job}-local").exists():
        write_all(ROOT / "out" / "demo" / "data")
        command = [sys.executable, "-m", "coldrec_spark", "run", f"{ROOT}/conf/demo_{job}.yaml"]
        subprocess.run([*command, f"--set=output={output}"], check=True, capture_output=True)
    return output


def main(folder: Path) -> None:
    with standalone(folder) as cluster:
        for job in KILL_AFTER:
            config, local = ROOT / "conf" / f"demo_{job}.yaml", local_output(job, folder)
            for name, overrides, kill in (
                ("plain", (), False),
                ("blocks-killed", (*BLOCK_BY_BLOCK, *WHOLE_ONLY.get(job, ())), True),
            ):
                output = folder / f"{job}-{name}"
                cluster.submit(job, config, [f"output={output}", *overrides], kill)
                assert_same_lists(job, output, local)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve())
