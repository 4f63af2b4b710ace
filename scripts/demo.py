"""Run the three jobs on generated data, in one Spark session, and show a few lists."""

from __future__ import annotations

from pathlib import Path

from demo_data import write_all

from coldrec_spark.cli import main as coldrec

ROOT = Path(__file__).resolve().parents[1]


def command(*words: str) -> None:
    print(f"\n$ coldrec {' '.join(words)}", flush=True)
    coldrec(list(words))


if __name__ == "__main__":
    write_all(ROOT / "out" / "demo" / "data")
    shown = {
        "items": ("talk-001", "talk-004"),
        "personal": ("viewer-001", "viewer-041"),
        "cross_domain": ("reader-002", "reader-003"),
    }
    for job in shown:
        command("run", f"conf/demo_{job}.yaml")
    for job, keys in shown.items():
        for key in keys:
            command("explain", f"conf/demo_{job}.yaml", key, "--limit", "3")
    print("\nThe Delta tables are in out/demo, in a folder for each job.")
