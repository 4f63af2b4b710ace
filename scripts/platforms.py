"""Run the three jobs on Spark homes like those of the managed platforms: platforms.py [NAME...]

Each home has the platform's Spark and Delta, another SQL extension, no GraphFrames and no Maven,
and allows 10,000 executors. coldrec is installed without pyspark, and runs from the line that it
prints. What is built stays in COLDREC_PLATFORMS (default out/platforms).
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

from cluster import assert_same_lists, local_output
from deltalake import DeltaTable

from coldrec_spark import columns
from coldrec_spark.engine import stack

ROOT = Path(__file__).resolve().parents[1]
FOLDER = Path(os.environ.get("COLDREC_PLATFORMS", ROOT / "out" / "platforms")).resolve()
PLATFORMS = {
    "emr": ("4.0.2", "io.delta:delta-spark_2.13:4.0.0"),
    "glue": ("4.1.1", "io.delta:delta-spark_4.1_2.13:4.2.0"),
    "dataproc": ("4.1.2", "io.delta:delta-spark_4.1_2.13:4.2.0"),
}
EXTENSION = """import org.apache.spark.sql.SparkSessionExtensions;
public class Vendor
    extends scala.runtime.AbstractFunction1<SparkSessionExtensions, scala.runtime.BoxedUnit> {
  public scala.runtime.BoxedUnit apply(SparkSessionExtensions extensions) {
    System.out.println("the platform's extension is on");
    return scala.runtime.BoxedUnit.UNIT;
  }
}"""
DEFAULTS = """spark.sql.extensions Vendor
spark.master local[2]
spark.driver.host 127.0.0.1
spark.driver.bindAddress 127.0.0.1
spark.driver.memory 3g
spark.driver.extraJavaOptions -XX:TieredStopAtLevel=1
spark.ui.enabled false
spark.dynamicAllocation.enabled true
spark.dynamicAllocation.maxExecutors 10000
spark.eventLog.enabled true
spark.eventLog.compress false
spark.eventLog.rolling.enabled false
"""
AGAIN = """import sys
from coldrec_spark.cli import main
for _ in range(3):
    main(["run", *sys.argv[1:], "--set=mode=score"])
"""
WITHOUT_COLDREC = """from pyspark.sql import SparkSession
spark = SparkSession.builder.config(map=%r).getOrCreate()
for _ in range(6):
    spark.range(1).write.format("delta").mode("append").save("plain")
    spark.read.format("delta").load("plain").collect()
"""
MOST_TASKS = 8


def spark_home(name: str) -> Path:
    if (home := FOLDER / name).exists():
        return home
    version, delta = PLATFORMS[name]
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        work = Path(scratch)
        pip = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", scratch]
        subprocess.run([*pip, f"pyspark=={version}"], check=True)
        with zipfile.ZipFile(next(work.glob("*.whl"))) as wheel:
            wheel.extractall(work)
        for script in work.glob("pyspark/bin/*"):
            script.chmod(0o755)
        jars = work / "pyspark" / "jars"
        stack.fetch(delta, {}, work / "delta")
        shutil.copytree(work / "delta", jars, dirs_exist_ok=True)
        (work / "Vendor.java").write_text(EXTENSION)
        subprocess.run(
            ["javac", "-proc:none", "-cp", f"{jars}/*", "Vendor.java"], cwd=work, check=True
        )
        with zipfile.ZipFile(jars / "platform.jar", "w") as jar:
            jar.write(work / "Vendor.class", "Vendor.class")
        (work / "pyspark").rename(home)
    return home


def installed() -> Path:
    """The `bin` folder of an install as docs/clusters.md describes it."""
    if not (folder := FOLDER / "venv" / "bin").exists():
        venv.create(folder.parent, with_pip=True)
    subprocess.run([folder / "pip", "install", "-q", ROOT / "conf" / "cluster"], check=True)
    subprocess.run([folder / "pip", "check"], check=True)
    if "pyspark" in subprocess.check_output([folder / "pip", "list"], text=True):
        raise SystemExit("The install has brought a pyspark of its own.")
    return folder


def most_tasks(logs: Path) -> int:
    events = (
        json.loads(line) for file in logs.glob("[!.]*") for line in file.read_text().splitlines()
    )
    stages = (
        event["Stage Info"] for event in events if event["Event"] == "SparkListenerStageCompleted"
    )
    return max(int(stage["Number of Tasks"]) for stage in stages)


def check(name: str, programs: Path, work: Path) -> None:
    home, output, logs = spark_home(name), work / "out", work / "logs"
    logs.mkdir()
    (work / "spark-defaults.conf").write_text(f"{DEFAULTS}spark.eventLog.dir {logs}\n")
    (work / "again.py").write_text(AGAIN)
    no_maven = {"DEFAULT_ARTIFACT_REPOSITORY": f"{work.as_uri()}/none", "XDG_CACHE_HOME": str(work)}
    environment = os.environ | no_maven | {"SPARK_HOME": str(home), "SPARK_CONF_DIR": str(work)}

    def submit(
        job: str, *more: str, script: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        asked = [
            f"{programs}/coldrec",
            "submit-command",
            f"{ROOT}/conf/demo_{job}.yaml",
            f"--set=output={output}",
        ]
        words = shlex.split(subprocess.check_output(asked, env=environment, text=True))
        words = [str(script) if script and word.endswith(".py") else word for word in words]
        done = subprocess.run(
            [*words, *more], env=environment, cwd=work, capture_output=True, text=True
        )
        if done.returncode not in (0, 2) or "the platform's extension is on" not in done.stdout:
            raise SystemExit(
                f"{name}, {job}: status "
                f"{done.returncode}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
            )
        return done

    for job in columns.LISTS:
        if (done := submit(job)).returncode:
            print(f"{name} is refused: {done.stdout.strip().splitlines()[-1]}")
            (work / "plain.py").write_text(WITHOUT_COLDREC % stack.delta_properties({}))
            plain = f"{shlex.quote(str(home))}/bin/spark-submit plain.py 2>&1"
            told = subprocess.run(
                f"{plain} && {plain}", shell=True, env=environment, cwd=work, capture_output=True
            )
            if b"NoSuchMethodError" not in told.stdout:
                raise SystemExit("That is wrong: without coldrec, 12 commits there succeed.")
            print("Without coldrec, 12 commits there fail too.")
            return
        assert_same_lists(job, output, local_output(job, FOLDER))
    submit("items", script=work / "again.py").check_returncode()
    submit("items", "--set=mode=score").check_returncode()
    assert_same_lists("items", output, local_output("items", FOLDER))
    statuses = DeltaTable(output / "runs").to_pyarrow_table()["status"].to_pylist()
    if statuses != ["published"] * 7 or not list(output.glob("runs/_delta_log/*.checkpoint*")):
        raise SystemExit(f"{name}: the runs table does not go beyond its checkpoint: {statuses}")
    print(
        f"{name}: 14 commits of `runs`, and at most {most_tasks(logs)} tasks in a stage", flush=True
    )
    if most_tasks(logs) > MOST_TASKS:
        raise SystemExit("That is too many tasks for so little data.")


def as_in_a_pod(programs: Path, work: Path) -> None:
    """Kubernetes puts the line's files into the driver's working folder, and starts the job there.

    The master is only printed. The job runs on `local[2]`, with the install first on the PATH.
    """
    expected = local_output("items", FOLDER)  # it also writes the inputs
    (work / "spark-defaults.conf").write_text(f"{DEFAULTS}spark.eventLog.dir {work}\n")
    own = {"SPARK_HOME": str(spark_home("glue")), "SPARK_CONF_DIR": str(work)}
    environment = os.environ | own | {"PATH": f"{programs}:{os.environ['PATH']}"}
    asked = ["coldrec", "submit-command", f"{ROOT}/conf/demo_items.yaml", "--image=coldrec"]
    asked += ["--master=k8s://https://127.0.0.1", "--deploy-mode=cluster"]
    asked += [f"--set=output={work}/out", f"--set=spark.spark.kubernetes.file.upload.path={work}"]
    words = shlex.split(subprocess.check_output(asked, env=environment, text=True))
    shutil.copy(words[words.index("--files") + 1].removeprefix("file://"), work)
    for option in ("--master", "--deploy-mode", "--files"):
        del words[words.index(option) : words.index(option) + 2]
    subprocess.run(words, env=environment, cwd=work, check=True)
    assert_same_lists("items", work / "out", expected)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    install = installed()
    for platform in sys.argv[1:] or [*PLATFORMS, "kubernetes"]:
        with tempfile.TemporaryDirectory() as folder:
            if platform == "kubernetes":
                as_in_a_pod(install, Path(folder))
            else:
                check(platform, install, Path(folder))
