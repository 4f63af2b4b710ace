"""Read the live run in any process, also in one that was forked, as by `gunicorn --preload`.

delta-rs's threads do not survive a fork, and it refuses to start new ones. So a forked process
has a fresh Python do the reading, and takes the run from that one's standard output.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys

from coldrec_spark.errors import ColdrecError
from coldrec_spark.stored.live_run import LiveRun, read_live, with_user_rules
from coldrec_spark.stored.plain_tables import ForkedError
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.tables import Table, Tables


def read_live_anywhere(
    tables: Tables[Table], job: str | None, known: Stamp | None = None
) -> LiveRun | None:
    """What `read_live` returns or raises. The run has its users' rules."""
    try:
        return _read(tables, job, known)
    except ForkedError:
        pass
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((tables, job, known)),
            capture_output=True,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            check=True,
        )
        outcome: LiveRun | ColdrecError | None = pickle.loads(done.stdout)
    except (OSError, subprocess.CalledProcessError, pickle.UnpicklingError, EOFError) as error:
        printed = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()
        cause = printed.rpartition("\n")[2] or error
        raise ColdrecError(
            f"This process was forked, and {sys.executable} could not read the run for it. Load "
            f"the Scorer after the fork.\n  {cause}"
        ) from error
    if isinstance(outcome, ColdrecError):
        raise outcome
    return outcome


def _read(tables: Tables[Table], job: str | None, known: Stamp | None) -> LiveRun | None:
    run = read_live(tables, job, known)
    return run and with_user_rules(tables, run)


def _answer_the_parent() -> None:
    outcome: LiveRun | ColdrecError | None
    try:
        outcome = _read(*pickle.load(sys.stdin.buffer))
    except ColdrecError as error:
        outcome = error
    pickle.dump(outcome, sys.stdout.buffer, protocol=5)


if __name__ == "__main__":
    _answer_the_parent()
