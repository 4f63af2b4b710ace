import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
USE_THE_KERNEL = """
import numba, coldrec_spark, pathlib
from coldrec_spark.kernels import topk_numba
import numpy as np
print(coldrec_spark.__file__, topk_numba._dot(np.ones(3), np.ones(3)))
print(len(list(pathlib.Path(numba.config.CACHE_DIR).rglob('*.nbc'))))
"""


def test_a_wheel_works_outside_the_checkout_and_where_nothing_is_writable(tmp_path):
    site = tmp_path / "site"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--no-compile",
            "--target",
            site,
            ROOT,
        ],
        check=True,
    )
    # Files in the way stop even root from making the cache folders.
    (site / "coldrec_spark" / "kernels" / "__pycache__").touch()
    (tmp_path / "home").touch()
    home = str(tmp_path / "home")
    environment = {
        **os.environ,
        "PYTHONPATH": str(site),
        "HOME": home,
        "XDG_CACHE_HOME": home,
        "TMPDIR": str(tmp_path),
    }
    environment.pop("NUMBA_CACHE_DIR", None)

    def output(*command):
        return subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=True
        ).stdout

    line = output(site / "bin" / "coldrec", "submit-command", ROOT / "conf" / "demo_items.yaml")
    assert str(site / "coldrec_spark" / "jobs" / "items.py") in line
    assert {"log4j2.properties", "results.html"} <= {file.name for file in site.rglob("*.*")}
    where, value, cache = output(sys.executable, "-c", USE_THE_KERNEL).split()
    assert where.startswith(str(site)) and value == "3.0" and cache == "1"


def test_the_cluster_s_wheel_asks_for_neither_spark_nor_delta(tmp_path):
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path]
    subprocess.run([*command, ROOT / "conf" / "cluster"], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        needs = wheel.read(next(n for n in wheel.namelist() if n.endswith("METADATA"))).decode()
        assert "coldrec_spark/jobs/items.py" in wheel.namelist()
    assert "Requires-Dist: numba" in needs and not re.search("Dist: (pyspark|delta-spark)", needs)
