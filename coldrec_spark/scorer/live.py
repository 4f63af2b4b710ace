"""One run's candidates under the likes that came after it, worked out when an answer needs them."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.events.sightings import Sightings, Tally
from coldrec_spark.model.paces import Observed, Paces, half_lives_of, log_end, surges_of
from coldrec_spark.model.surges import LATEST_LIKES, Surges
from coldrec_spark.model.tilt import Tilt
from coldrec_spark.scorer.observations import Observations, Seen
from coldrec_spark.stored.live_run import LiveRun


class LivePaces:
    def __init__(self, run: LiveRun, observations: Observations) -> None:
        self._model = model = run.snapshot.model
        self._observations, self._lock = observations, threading.Lock()
        # A log of dates ends at a midnight that may lie after its run.
        self._since = min(log_end(model) or float("inf"), run.stamp.moment + 1)
        self._least = max(model.settings.min_users, 2)
        self._seen, self._latest = Seen(0, 0, []), Sightings.joined()
        self._tally = Tally.empty(half_lives_of(model))
        self._blocks: Sequence[CandidateBlock] = ()
        self._paces: list[Paces] = []
        self._known: tuple[Observed, Surges, list[Tilt]] | None = None

    def tilts(
        self, blocks: Sequence[CandidateBlock], others: Sequence[CandidateBlock] | None = None
    ) -> Sequence[Tilt | None]:
        """One for each of the Scorer's `blocks`, or for `others` that were made for one answer."""
        known = None if self._observations.is_empty else self._up_to_date(blocks)
        if known is None:
            return [None] * len(blocks if others is None else others)
        observed, surge, tilts = known
        if others is None:
            return tilts
        paces = (Paces(self._model, block) for block in others)
        return [own.tilt(observed, own.moved(observed.tally), surge) for own in paces]

    def _up_to_date(
        self, blocks: Sequence[CandidateBlock]
    ) -> tuple[Observed, Surges, list[Tilt]] | None:
        """It is kept until likes or items are added. It is None while no like counts."""
        with self._lock:
            has_changed = self._catch_up()
            if blocks is not self._blocks:
                earlier = {paces.block: paces for paces in self._paces}
                self._paces = [earlier.get(block) or Paces(self._model, block) for block in blocks]
                self._blocks, has_changed = blocks, True
            if has_changed:
                self._known, tally = None, self._tally.of_at_least(self._least)
                if len(tally.product):
                    observed = Observed(self._since, self._seen.parts, self._latest, tally)
                    moves = [paces.moved(tally) for paces in self._paces]
                    surge, both = (
                        surges_of(observed, blocks, moves),
                        zip(self._paces, moves, strict=True),
                    )
                    self._known = (
                        observed,
                        surge,
                        [paces.tilt(observed, moved, surge) for paces, moved in both],
                    )
            return self._known

    def _catch_up(self) -> bool:
        """Count the new likes, and say whether there were any."""
        seen, counted = self._observations.seen(), self._seen.size
        if seen.edition != self._seen.edition:
            self._tally, self._latest = Tally.empty(self._tally.half_lives), Sightings.joined()
            counted = 0
        self._seen = seen
        if seen.size == counted:
            return False
        new = seen.since(counted)
        new = new.take(new.time >= self._since)
        self._tally = self._tally.plus(new)
        self._latest = Sightings.joined([self._latest, new]).latest(LATEST_LIKES)
        return True
