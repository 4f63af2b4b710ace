"""Keep what a release stored and offered, as test fixtures: release_fixtures.py COMMIT FOLDER

The release's own code, taken from git, runs each job twice on tiny generated inputs. The folder
gets those inputs, the configs, the outputs, an export, and `surface.json`, which lists the
release's flags, config keys and API arguments.
"""

from __future__ import annotations

import inspect
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

ROOT = Path(__file__).resolve().parents[1]
DAYS = ("2025-06-29", "2025-06-30")
CONFIGS: dict[str, dict[str, Any]] = {
    "items": {
        "catalog": "catalog.csv",
        "events": "events.csv",
        "fields": {
            "title": {"kind": "text"},
            "look": {"kind": "vector"},
            "shelf": {"kind": "category"},
        },
    },
    "cross_domain": {
        "domains": {"books": "books.csv", "films": "films.csv"},
        "target": "films",
        "predict": "pairs.csv",
        "lcca": {"components": 3},
        "hybrid": {"svd_rank": 3},
    },
    "personal": {
        "catalog": "catalog.csv",
        "events": "events.csv",
        "fields": {"title": {"kind": "text"}, "look": {"kind": "vector"}},
        "users": "users.csv",
        "user_fields": {"town": {"kind": "category"}, "email": {"kind": "category"}},
        "audiences": {"k": 5},
    },
}


def write_inputs(folder: Path) -> None:
    random, ids = np.random.default_rng(0), np.arange(48)
    age = np.where(ids < 36, 40 + 5 * ids, 2 * (ids - 36))
    published = np.datetime64(DAYS[-1]) - age
    titles = [" ".join(f"s{n % 4}w{word}" for word in random.choice(6, 3)) for n in ids]
    catalog = {
        "item_id": [f"i{n}" for n in ids],
        "published": published,
        "title": ["" if n == 5 else title for n, title in enumerate(titles)],
        "look": [str(np.round(np.eye(4)[n % 4] + random.random(4), 2).tolist()) for n in ids],
        "shelf": [f"shelf{n % 6}" for n in ids],
    }
    pd.DataFrame(catalog).to_csv(folder / "catalog.csv", index=False)
    events = [
        (f"u{user}", f"i{n}", published[n] + random.integers(age[n] + 1))
        for user in range(60)
        for n in ids
        if random.random() < (0.3 if n % 4 == user % 4 else 0.03)
    ]
    pd.DataFrame(events, columns=["user_id", "item_id", "time"]).to_csv(
        folder / "events.csv", index=False
    )
    for name, first in (("books", 0), ("films", 8)):
        rows = [
            (f"u{user}", f"{name[0]}{n}", random.integers(1, 4) + 2 * (n % 3 == user % 3), day)
            for user in range(first, 60)
            for n in range(24)
            for day in [np.datetime64(DAYS[-1]) - random.integers(20)]
            if random.random() < (0.5 if n % 3 == user % 3 else 0.15)
        ]
        ratings = pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "time"])
        ratings.to_csv(folder / f"{name}.csv", index=False)
    (folder / "pairs.csv").write_text("user_id,item_id\nu0,f0\nu1,f0\nu20,f7\nnobody,f1\n")
    users = [(f"u{user}", f"town{user % 4}", f"u{user}@example.com") for user in range(64)]
    pd.DataFrame(users, columns=["user_id", "town", "email"]).to_csv(
        folder / "users.csv", index=False
    )


def surface() -> dict[str, Any]:
    """What a user's program can name, in whichever coldrec is imported."""
    import typer

    import coldrec_spark
    from coldrec_spark.cli import app
    from coldrec_spark.settings.loading import JOBS

    def keys(schema: dict[str, Any], models: dict[str, Any], prefix: str) -> list[str]:
        schema = models.get(schema.get("$ref", "").rpartition("/")[2], schema)
        found = [f"{prefix[:-1]}={choice}" for choice in schema.get("enum", ())]
        for name, inner in schema.get("properties", {}).items():
            found += [prefix + name, *keys(inner, models, f"{prefix}{name}.")]
        inside = [*schema.get("anyOf", ()), schema.get("additionalProperties"), schema.get("items")]
        return found + [k for s in inside if isinstance(s, dict) for k in keys(s, models, prefix)]

    commands: Any = typer.main.get_command(app)
    schemas = {job: config.model_json_schema() for job, config in JOBS.items()}
    classes = [getattr(coldrec_spark, name) for name in coldrec_spark.__all__]
    return {
        "commands": {
            name: [flag for parameter in command.params for flag in parameter.opts]
            for name, command in {"": commands, **commands.commands}.items()
        },
        "keys": {job: keys(schema, schema["$defs"], "") for job, schema in schemas.items()},
        "api": {
            f"{kind.__name__}.{name}": [
                f"{own.name}:{own.kind.name}{'' if own.default is own.empty else '?'}"
                for own in (
                    inspect.signature(member).parameters.values() if callable(member) else ()
                )
            ]
            for kind in classes
            if not issubclass(kind, Exception)
            for name, member in inspect.getmembers(kind)
            if name == "__init__" or not name.startswith("_")
        },
        "names": list(coldrec_spark.__all__),
    }


def main(commit: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    write_inputs(folder)
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", commit, "coldrec_spark"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        environment = {**os.environ, "PYTHONPATH": f"{release}{os.pathsep}{ROOT / 'scripts'}"}

        def python(*words: str) -> bytes:
            return subprocess.check_output([sys.executable, *words], cwd=folder, env=environment)

        listing = "import json, release_fixtures as r; print(json.dumps(r.surface()))"
        listed = json.loads(python("-c", listing))
        (folder / "surface.json").write_text(json.dumps(listed) + "\n")
        for job in listed["keys"]:
            settings = CONFIGS[job]
            config = {"job": job, "output": job, "k": 4, **settings}
            (folder / f"{job}.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
            for day in DAYS:
                python("-m", "coldrec_spark", "run", f"{job}.yaml", "--as-of", day)
        python("-m", "coldrec_spark", "export", "items.yaml", "export.csv")
    for checksum in folder.rglob(".*.crc"):
        checksum.unlink()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())
