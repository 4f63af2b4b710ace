"""What the import contracts cannot see."""

import ast
import subprocess
import sys
from collections import Counter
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


def test_the_scorer_and_the_command_line_import_without_pyspark():
    names = "coldrec_spark.scorer.scorer, coldrec_spark.cli"
    script = f"import sys; sys.modules['pyspark'] = None; import {names}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_class_name_is_defined_twice():
    trees = (ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
