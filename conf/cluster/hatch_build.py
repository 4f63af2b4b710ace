"""The project's own metadata, without the packages that a cluster brings."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

FROM_THE_CLUSTER = ("pyspark", "delta-spark")
EXTRAS = ("embed", "report", "tune")


class WithoutSpark(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        whole = tomllib.loads((Path(self.root).parents[1] / "pyproject.toml").read_text())[
            "project"
        ]
        metadata.update({key: whole[key] for key in metadata["dynamic"]})
        needed, extras = whole["dependencies"], whole["optional-dependencies"]
        metadata["dependencies"] = [one for one in needed if not one.startswith(FROM_THE_CLUSTER)]
        metadata["optional-dependencies"] = {name: extras[name] for name in EXTRAS}
