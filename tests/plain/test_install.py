import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
USE_THE_KERNEL = """
import numba, coldrec_spark
from coldrec_spark.kernels import topk_numba
import numpy as np
print(coldrec_spark.__file__, topk_numba._dot(np.ones(3), np.ones(3)), numba.config.CACHE_DIR)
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
    (site / "coldrec_spark" / "core" / "kernels" / "__pycache__").touch()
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
    assert {"log4j2.properties", "report.html"} <= {file.name for file in site.rglob("*.*")}
    where, value, cache = output(sys.executable, "-c", USE_THE_KERNEL).split()
    assert where.startswith(str(site)) and value == "3.0" and list(Path(cache).rglob("*.nbc"))
