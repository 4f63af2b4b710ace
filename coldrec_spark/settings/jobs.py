"""The settings that the jobs share."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime, time
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from coldrec_spark.columns import column_name
from coldrec_spark.settings.base import MAX_LIST_LENGTH, EngineSettings, Settings
from coldrec_spark.settings.events import EventTypes, RatingSettings
from coldrec_spark.settings.fields import FieldSettings, TextSettings
from coldrec_spark.settings.hybrid import HybridSettings
from coldrec_spark.settings.moments import (
    DAY,
    End,
    Start,
    checked_zone,
    day_end,
    day_start,
    epoch,
    in_zone,
    now,
)
from coldrec_spark.settings.rules import Columns, ExplorationSettings, RuleSettings


class JobSettings(Settings):
    JOB: ClassVar[str]
    KEY: ClassVar[str] = "user_id"
    """The column that says whose list a row is in."""
    FITTED: ClassVar[tuple[str, ...]] = ()
    """The settings that a model is fitted with, and that scoring must therefore keep."""

    method: str
    k: int = Field(30, ge=1, le=MAX_LIST_LENGTH)
    """The length of each list."""
    as_of: End = Field(default_factory=now)
    """The run's moment, by default now.

    A date is that day's end. Later rows do not exist for it.
    """
    timezone: str = "UTC"
    """The zone of dates, and of times without an offset, such as `America/New_York`."""
    lookback_days: float | None = Field(None, gt=0)
    """Only the events of this many days count. Older ones still say what a user has had."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds every sample, cap, hold-out and random start."""
    reasons: bool | None = None
    """Fill the `reasons` column. Default: on for `hybrid` and `trending`."""
    popularity: float = Field(0.5, ge=0, le=1)
    """From 0, distinctive lists, to 1, popular ones. `paper`, `cosine` and `trending` ignore it."""
    min_users: int = Field(3, ge=1)
    """A term or an item that fewer people have lends nothing of theirs."""
    event_types: EventTypes = Field(default_factory=dict)
    """What each value of the events' `type` means: a like's weight, or one of these words.

    `{undo: [TYPE]}` takes back only the earlier events of those types.
    """
    attributes: tuple[str, ...] = ()
    """Catalog columns that the Scorer can filter by."""
    variants: Columns | None = None
    """A catalog column, or several. Items that agree in it are one product, as its sizes are."""
    control: float = Field(0, ge=0, lt=1)
    """This share of the users or queries gets the best simple rule, with the origin `control`."""
    ratings: RatingSettings = RatingSettings()
    engine: EngineSettings = EngineSettings()
    rules: RuleSettings = RuleSettings()

    @model_validator(mode="before")
    @classmethod
    def _moments_in_the_zone(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        zone = checked_zone(given.get("timezone", "UTC"))

        def placed(section: Any, ends: Mapping[str, time]) -> Any:
            if not isinstance(section, dict):
                return section
            moments = (key for key in ends if isinstance(section.get(key), str | date))
            return section | {key: in_zone(section[key], ends[key], zone) for key in moments}

        given = placed(given, {"as_of": time.max, "new_since": time.min})
        rules = given.get("rules")
        if isinstance(rules, dict) and isinstance(rules.get("boosts"), list | tuple):
            ends = {"from": time.min, "until": time.max}
            given["rules"] = rules | {"boosts": [placed(boost, ends) for boost in rules["boosts"]]}
        return given

    @property
    def moment(self) -> int:
        return epoch(self.as_of)

    @property
    def lookback_start(self) -> int | None:
        return self.moment + 1 - round(self.lookback_days * DAY) if self.lookback_days else None

    @property
    def explains(self) -> bool:
        return self.method in ("hybrid", "trending") if self.reasons is None else self.reasons

    @property
    def item_fields(self) -> Mapping[str, FieldSettings]:
        return {}

    @property
    def person_fields(self) -> Mapping[str, FieldSettings]:
        return {}

    @property
    def listed_columns(self) -> list[str]:
        """The catalog's columns whose values candidates carry."""
        return list(self.attributes)

    @property
    def explored(self) -> ExplorationSettings:
        return ExplorationSettings()

    def at(self, moment: datetime) -> Self:
        """As a run at an earlier moment would have had them."""
        return self.model_copy(update={"as_of": moment})

    def changed_since(self, fitted: JobSettings) -> list[str]:
        """The FITTED settings that are not as a model was fitted with them.

        Up to format 3, a `zero_is_unrated` that nobody had set was stored as false.
        """
        if self.ratings.zero_is_unrated is None and fitted.ratings.zero_is_unrated is False:
            unset = fitted.ratings.model_copy(update={"zero_is_unrated": None})
            fitted = fitted.model_copy(update={"ratings": unset})
        return [name for name in self.FITTED if getattr(self, name) != getattr(fitted, name)]

    def separator_of(self, column: str) -> str | None:
        own = (
            f
            for name, f in self.item_fields.items()
            if column_name(f.column or name) == column_name(column)
        )
        return next((field.separator for field in own), None)


class ContentSettings(JobSettings):
    """The settings of a job that has new items."""

    fields: dict[str, FieldSettings] = Field(default_factory=dict)
    """What describes an item, by name."""
    new_since: Start | None = None
    """Items published on or after this day or moment are new."""
    new_within_days: float = Field(30, ge=0)
    """Without `new_since`, items published up to this many days before `as_of` are new."""
    scope: str
    exploration: ExplorationSettings = ExplorationSettings()
    text: TextSettings = TextSettings()
    hybrid: HybridSettings = HybridSettings()

    @model_validator(mode="after")
    def _check_content(self) -> Self:
        if self.exploration.slots > self.k:
            raise ValueError("exploration.slots cannot be more than k")
        for key, fields in (("fields", self.fields), ("user_fields", self.person_fields)):
            if fields and not any(field.weight for field in fields.values()):
                raise ValueError(f"{key}: at least one needs a weight above 0")
        return self

    @property
    def item_fields(self) -> Mapping[str, FieldSettings]:
        return self.fields

    @property
    def explored(self) -> ExplorationSettings:
        return self.exploration

    @property
    def first_new_moment(self) -> int:
        """With a date as `as_of`, whole days are calendar days."""
        if self.new_since:
            return epoch(self.new_since)
        elapsed = self.moment - round(self.new_within_days * DAY)
        is_by_day = self.new_within_days % 1 == 0 and self.moment == day_end(
            self.moment, self.timezone
        )
        if is_by_day and elapsed > 0:
            return day_start(self.moment, self.timezone, -int(self.new_within_days))
        return elapsed

    def at(self, moment: datetime) -> Self:
        since = self.new_since and self.new_since + (moment - self.as_of)
        return self.model_copy(update={"as_of": moment, "new_since": since})
