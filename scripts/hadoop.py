"""Try coldrec on Hadoop's own test cluster, on loopback: hadoop.py hdfs|yarn

`hdfs` keeps the inputs and the output there, and takes them through a run, a kill, two overlapping
runs, rollback, erase, export, clean and the Scorer. `yarn` runs the printed cluster-mode line
through the cron wrapper, once to publish and once to be refused.
"""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from cluster import ROOT, local_output
from connect_server import HOST
from deltalake import DeltaTable
from pack import pack

from coldrec_spark import Scorer
from coldrec_spark.cli import main as coldrec
from coldrec_spark.engine import session, stack
from coldrec_spark.engine.files import Files

TEST_LIBRARIES = (
    "junit:junit:4.13.2",
    "org.mockito:mockito-core:5.14.2",
    "org.bouncycastle:bcpkix-jdk18on:1.79",
    "javax.xml.bind:jaxb-api:2.3.1",
)
LISTS = "personal_recommendations"


@contextmanager
def mini_cluster(folder: Path, *arguments: str) -> Iterator[str]:
    """Yields HDFS's URI. The cluster's settings are in the folder's XML files."""
    own = stack.spark_home() / "jars"
    version = next(own.glob("hadoop-client-api-*")).stem.split("-")[-1]
    if not (jars := stack.cache_folder() / f"minicluster-{version}").exists():
        wanted = [f"org.apache.hadoop:hadoop-client-minicluster:{version}", *TEST_LIBRARIES]
        stack.fetch(",".join(wanted), {}, jars)
    source = Path(__file__).with_name("MiniCluster.java").resolve()
    command = ["java", "--add-opens=java.base/java.lang=ALL-UNNAMED", "-XX:TieredStopAtLevel=1"]
    command += ["-cp", f"{jars}/*:{own}/*", str(source), str(folder), *arguments]
    with (
        (folder / "cluster.log").open("w") as log,
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=log, stderr=log
        ) as java,
    ):
        while not (folder / "ready").exists():
            if java.poll() is not None:
                raise SystemExit((folder / "cluster.log").read_text()[-4000:])
            time.sleep(0.5)
        yield (folder / "ready").read_text().replace("localhost", HOST)


def config_on(uri: str, folder: Path) -> Path:
    """The personal demo, with its inputs copied to HDFS."""
    local_output("personal", folder)
    spark = session.start("hadoop")
    for name in ("activity", "talks", "viewers"):
        rows = spark.read.text(str(ROOT / "out" / "demo" / "data" / f"{name}.csv"))
        rows.write.text(f"{uri}/data/{name}.csv")
    text = (ROOT / "conf" / "demo_personal.yaml").read_text().replace("../out/demo", uri)
    (folder / "job.yaml").write_text(text)
    return folder / "job.yaml"


def lists_in(output: str | Path) -> pd.DataFrame:
    rows = DeltaTable(f"{output}/{LISTS}").to_pyarrow_table().to_pandas()
    return rows.sort_values(["user_id", "rank"], ignore_index=True)[
        ["user_id", "item_id", "run_id"]
    ]


def require(holds: object, what: str) -> None:
    print(f"{'ok' if holds else 'FAILED'}: {what}", flush=True)
    if not holds:
        raise SystemExit(1)


def on_hdfs(uri: str, folder: Path) -> None:
    config, output = str(config_on(uri, folder)), f"{uri}/personal"
    files = Files(session.start("hadoop"))

    def start(k: int) -> subprocess.Popen[bytes]:
        words = [
            sys.executable,
            "-m",
            "coldrec_spark",
            "run",
            config,
            "--set=mode=score",
            f"--set=k={k}",
        ]
        return subprocess.Popen(words, stdout=subprocess.DEVNULL, start_new_session=True)

    coldrec(["run", config])
    first, local = lists_in(output), lists_in(local_output("personal", folder))
    require(first.iloc[:, :2].equals(local.iloc[:, :2]), "a run gives local[*]'s lists")

    with start(4) as run:
        while run.poll() is None and not files.exists(
            f"{output}/item_audiences/_delta_log/{1:020}.json"
        ):
            time.sleep(0.02)
        os.killpg(run.pid, signal.SIGKILL)
    require(lists_in(output).equals(first), "a kill between two commits leaves the live lists")
    require(Scorer.load(output).run_id == first["run_id"][0], "the Scorer loads the live run")

    statuses = [run.wait() for run in [start(3), start(2)]]
    owners = {
        run_id
        for name in (LISTS, "item_audiences", "personal_shelves")
        for run_id in DeltaTable(f"{output}/{name}").to_pyarrow_table()["run_id"].to_pylist()
    }
    require(
        0 in statuses and len(owners) == 1, f"of two runs at once, one owns every table: {statuses}"
    )

    coldrec(["erase", config, "viewer-050"])
    coldrec(["rollback", config, first["run_id"][0], "--as-of=2025-06-30"])
    rest = first[first["user_id"] != "viewer-050"].reset_index(drop=True)
    require(lists_in(output).equals(rest), "erase, and a rollback to the first run")
    coldrec(["export", config, f"{uri}/lists.csv"])
    coldrec(["clean", config])
    require(files.head(files.find(f"{uri}/lists.csv")[0], 7) == b"user_id", "export")
    require(len(Scorer.load(output).for_user(["talk-001"])) == 5, "the Scorer answers after clean")


def on_yarn(uri: str, folder: Path) -> None:
    config, archive = config_on(uri, folder), folder / "coldrec-env.tar.gz"
    pack(archive, compression=0)
    own = {"HADOOP_CONF_DIR": str(folder), "SPARK_LOCAL_IP": HOST, "COLDREC_VENV": sys.prefix}
    properties = {"spark.executor.instances": "1", "spark.ui.enabled": "false"}
    for role in ("yarn.appMasterEnv", "executorEnv"):
        properties |= {
            f"spark.{role}.SPARK_LOCAL_IP": HOST,
            f"spark.{role}.COLDREC_PYTHON": os.path.realpath(sys.executable),
        }
    with config.open("a") as file:
        file.write(f"spark: {properties}\n")
    asked = [sys.executable, "-m", "coldrec_spark", "submit-command", str(config), "--local-jars"]
    asked += ["--master=yarn", "--deploy-mode=cluster", f"--archive={archive}"]
    own["COLDREC_SUBMIT"] = subprocess.check_output(asked, text=True).strip()
    Path(f"{config}.env").write_text("".join(f"{k}={shlex.quote(v)}\n" for k, v in own.items()))
    wrapper = [str(ROOT / "scripts" / "cron-run"), str(config)]
    if failed := subprocess.run(wrapper).returncode:
        for log in folder.glob("target/**/container_*/std*"):
            print(log.read_text()[-3000:])
    require(not failed, "the cluster-mode line publishes")
    ours, local = lists_in(f"{uri}/personal"), lists_in(local_output("personal", folder))
    require(ours.iloc[:, :2].equals(local.iloc[:, :2]), "it gives local[*]'s lists")
    require(
        subprocess.run([*wrapper, "--as-of=2999-01-01"]).returncode == 3, "a refusal has status 3"
    )
    require(len(DeltaTable(f"{uri}/personal/runs").to_pyarrow_table()) == 2, "it was tried once")


if __name__ == "__main__":
    if sys.argv[1:] not in (["hdfs"], ["yarn"]):
        raise SystemExit(__doc__)
    is_yarn = sys.argv[1] == "yarn"
    with (
        tempfile.TemporaryDirectory() as scratch,
        mini_cluster(Path(scratch), *["yarn"] * is_yarn) as hdfs,
    ):
        (on_yarn if is_yarn else on_hdfs)(hdfs, Path(scratch))
