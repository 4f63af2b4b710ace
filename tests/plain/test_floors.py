"""What the import contracts cannot see."""

import ast
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "coldrec_spark"
CLASSIC_ONLY = {"sparkContext", "rdd", "_jvm", "_jsc", "_jdf", "_jsparkSession", "_java_obj"}


def test_only_the_engine_uses_what_spark_connect_lacks():
    uses = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in CLASSIC_ONLY
    }
    assert uses == {"engine"}


def test_the_core_imports_without_pyspark():
    modules = [path.relative_to(PACKAGE.parent) for path in PACKAGE.glob("core/**/[a-z]*.py")]
    names = ", ".join(".".join(path.with_suffix("").parts) for path in modules)
    script = f"import sys; sys.modules['pyspark'] = None; import {names}"
    subprocess.run([sys.executable, "-c", script], check=True)
