"""Pack the installed coldrec and its dependencies for `spark-submit --archives`."""

from __future__ import annotations

import io
import sys
import tarfile
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import coldrec_spark

FROM_THE_CLUSTER = {"pyspark", "py4j", "delta-spark"}
EXTRAS = ("", "embed")  # the others have no part in a run
LAUNCHER = """#!/bin/sh
here=$(cd "$(dirname "$0")" && pwd)
export PYTHONPATH="$here/lib${PYTHONPATH:+:$PYTHONPATH}"
exec "${COLDREC_PYTHON:-python%d.%d}" "$@"
"""


def dependencies(name: str, found: set[str], extras: Collection[str] = ("",)) -> set[str]:
    """Of the extras, what is installed."""
    for requirement in map(Requirement, metadata.requires(name) or ()):
        needed = canonicalize_name(requirement.name)
        marker = requirement.marker
        applies = not marker or any(marker.evaluate({"extra": extra}) for extra in extras)
        is_installed = any(metadata.distributions(name=needed))
        if applies and is_installed and needed not in found | FROM_THE_CLUSTER:
            found.add(needed)
            dependencies(needed, found)
    return found


def pack(destination: Path, compression: int = 1) -> None:
    """It must be a .tar.gz: Spark unpacks a plain .tar without the launcher's execute bit."""
    if not destination.name.endswith((".tar.gz", ".tgz")):
        raise SystemExit(f"{destination} must end in .tar.gz")
    with tarfile.open(destination, "w:gz", compresslevel=compression) as archive:
        archive.dereference = True
        archive.add(Path(coldrec_spark.__file__).parent, "lib/coldrec_spark")
        for name in sorted(dependencies("coldrec", {"coldrec"}, EXTRAS)):
            for file in metadata.files(name) or ():
                is_ours = file.parts[0] == "coldrec_spark" or file.suffix == ".pth"
                if (
                    not ({"..", "tests"} & {*file.parts} or is_ours)
                    and Path(file.locate()).exists()
                ):
                    archive.add(str(file.locate()), f"lib/{file}")
        launcher = (LAUNCHER % sys.version_info[:2]).encode()
        entry = tarfile.TarInfo("python")
        entry.size, entry.mode = len(launcher), 0o755
        archive.addfile(entry, io.BytesIO(launcher))


if __name__ == "__main__":
    pack(Path(sys.argv[1]))
    print(sys.argv[1])
