"""Run a coldrec job every night: fit once a week, and score on the other days.

Copy this file into Airflow 3's DAG folder. It needs apache-airflow-providers-apache-spark 6.2.0 or
later, and reads these environment variables:

    COLDREC_SUBMIT      what `coldrec submit-command CONFIG` prints
    COLDREC_OUTPUT      the config's output, for the assets
    COLDREC_OUTCOME     `/PATH/coldrec outcome CONFIG`, which cluster mode needs
    COLDREC_CONNECTION  the Spark connection, which names the master (default spark_default)
"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

from airflow.exceptions import AirflowException, AirflowFailException
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Asset
from packaging.version import Version

FIT_ON_WEEKDAY = 6  # Sunday
TABLES = {
    "items": ("item_recommendations", "coview_neighbors"),
    "personal": ("personal_recommendations", "item_audiences"),
    "cross_domain": ("user_recommendations",),
}

PROVIDER = "apache-airflow-providers-apache-spark"
if Version(version(PROVIDER)) < Version("6.2.0"):  # earlier operators do not take `durable`
    raise ImportError(f"This DAG needs {PROVIDER} 6.2.0 or later, not {version(PROVIDER)}.")

words = shlex.split(os.environ["COLDREC_SUBMIT"])
# The operator lacks this flag. Giving the file's properties by --conf has the same effect.
properties = {}
if "--load-spark-defaults" in words:
    words.remove("--load-spark-defaults")
    if "--properties-file" in words:
        at = words.index("--properties-file")
        text = Path(words[at + 1]).read_text()
        properties = dict(re.findall(r"(?m)^\s*(spark\.[^\s=]+)[ \t=]+(.*?)\s*$", text))
        del words[at : at + 2]
start = next(at for at, word in enumerate(words) if word.endswith(".py"))
options = list(zip(words[1:start:2], words[2:start:2], strict=True))
# The operator's name for each option. Any other is an error here, and is never dropped.
ARGUMENTS = {
    f"--{name.replace('_', '-')}": name
    for name in (
        *("packages", "exclude_packages", "repositories", "jars", "archives", "files", "py_files"),
        *("properties_file", "deploy_mode", "driver_memory", "driver_class_path"),
        *("executor_memory", "executor_cores", "total_executor_cores", "num_executors"),
        *("keytab", "principal", "proxy_user"),
    )
} | {"--queue": "yarn_queue"}
if unknown := {name for name, _ in options} - {*ARGUMENTS, "--conf", "--master"}:
    raise ValueError(f"SparkSubmitOperator cannot take {sorted(unknown)}: use --conf.")
job = Path(words[start]).stem
output = os.environ["COLDREC_OUTPUT"].rstrip("/")
when = "(dag_run.logical_date or dag_run.run_after)"
outcome = shlex.split(os.environ.get("COLDREC_OUTCOME", ""))
if ("--deploy-mode", "cluster") in options and not outcome:
    raise ValueError("Cluster mode loses the exit status: set COLDREC_OUTCOME.")


class ColdrecOperator(SparkSubmitOperator):
    """The `runs` table says how the run ended. Bad input and a refusal are not tried again."""

    def execute(self, context: Any) -> None:
        if not outcome:
            super().execute(context)
            return
        with suppress(AirflowException):
            super().execute(context)
        tag = self.application_args[-1].removeprefix("--tag=")
        found = subprocess.run([*outcome, tag], capture_output=True, text=True, check=False)
        if found.returncode:
            kind = AirflowFailException if found.returncode in (2, 3) else AirflowException
            raise kind(found.stderr)


with DAG(
    f"coldrec_{job}",
    schedule="15 3 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    params={"fit": False},  # trigger the first run with {"fit": true}
    default_args={"retries": 2, "retry_delay": timedelta(minutes=10)},
) as dag:
    ColdrecOperator(
        task_id="recommend",
        conn_id=os.environ.get("COLDREC_CONNECTION", "spark_default"),
        name=f"coldrec {job}",
        application=words[start],
        application_args=[
            *words[start + 1 :],
            "--as-of={{ " + when + ".isoformat() }}",
            "--set=mode={{ 'fit' if params.fit or "
            + f"{when}.weekday() == {FIT_ON_WEEKDAY}"
            + " else 'score' }}",
            "--tag={{ run_id }}-{{ ti.try_number }}",
        ],
        conf=properties | dict(value.split("=", 1) for name, value in options if name == "--conf"),
        spark_binary=words[0],
        durable=False,  # a retry starts a new run, which is always safe
        **{ARGUMENTS[name]: value for name, value in options if name in ARGUMENTS},
        outlets=[Asset(name=f"{job}.{table}", uri=f"{output}/{table}") for table in TABLES[job]],
    )

if __name__ == "__main__":
    dag.get_task("recommend").retries = 0
    run = dag.test(logical_date=datetime(2025, 6, 30, 23, tzinfo=UTC), run_conf={"fit": True})
    raise SystemExit(run.state != "success")
