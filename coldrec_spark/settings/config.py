"""The root config: a job's settings, with its inputs and its output."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from coldrec_spark.settings.base import Settings, suggestion
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.evaluation import EvaluationSettings, TuneSettings
from coldrec_spark.settings.fields import FieldSettings
from coldrec_spark.settings.gates import GateSettings
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.output import Output
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.settings.rules import RuleSettings
from coldrec_spark.settings.source import Source


class FieldConfig(FieldSettings):
    source: Source | None = None
    """A side table with `item_id` and the field's column, and any number of rows for an item."""


class RulesConfig(RuleSettings):
    eligible_items: Source | None = None
    """`item_id`: only these are recommended."""
    blocked: Source | None = None
    """`item_id`: these are never recommended, restored or exported."""
    exclusions: Source | None = None
    """`user_id` (or `query_id`) and `item_id`: pairs to leave out, such as bought or dismissed."""
    pins: Source | None = None
    """`item_id, rank`, and optionally `user_id` (or `query_id`), `from` and `until`."""


class EvaluationConfig(EvaluationSettings):
    truth: Source | None = None
    """The truth: `query_id, item_id` and maybe `count`, or `user_id, item_id` and `rating`."""


class RunConfig(Settings):
    output: Output
    """Where the tables go."""
    mode: Literal["fit", "score"] = "fit"
    """`score` applies the saved model to today's inputs."""
    model: Output | None = None
    """With `mode: score`, the output that holds the model. Default: this one."""
    retention_days: int = Field(30, ge=7)
    """Earlier runs can be restored for this long; then their files are deleted."""
    checkpoint_dir: str | None = None
    """Shared storage for checkpoints. Default: none locally, else `_checkpoints` in the output."""
    base: str | None = None
    """Where relative paths start. Default: the config file's folder."""
    spark: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """Spark properties. Under spark-submit, give those that start the JVM on its command line."""
    gates: GateSettings = GateSettings()
    evaluation: EvaluationConfig = EvaluationConfig()
    tune: TuneSettings = TuneSettings()

    @model_validator(mode="before")
    @classmethod
    def _log_of_the_catalog(cls, given: object) -> object:
        """A catalog `from_log` without a path of its own reads `events`, with its settings."""
        if not isinstance(given, dict) or not isinstance(catalog := given.get("catalog"), dict):
            return given
        if not catalog.get("from_log") or {"path", "table"} & {*catalog}:
            return given
        if not (events := given.get("events")):
            raise ValueError("catalog.from_log needs `events`, or a `path` of its own")
        log = dict(events) if isinstance(events, dict | Source) else {"path": events}
        names = [source.get("columns") or {} for source in (log, catalog)]
        both = {"columns": names[0] | names[1]} if all(isinstance(n, dict) for n in names) else {}
        return {**given, "catalog": {**log, **catalog, **both}}

    @model_validator(mode="after")
    def _only_a_catalog_is_from_a_log(self) -> Self:
        if any(
            source.from_log and source is not getattr(self, "catalog", None)
            for source in self.sources
        ):
            raise ValueError("`from_log` is a setting of `catalog` alone")
        return self

    def job_settings(self) -> Any:
        """Without the inputs, whose paths and options may hold secrets."""
        kind = next(base for base in type(self).__bases__ if issubclass(base, JobSettings))
        sides = {"__all__": {"source"}}
        tables = {*RulesConfig.model_fields} - {*RuleSettings.model_fields}
        left_out: Any = {"fields": sides, "user_fields": sides, "rules": tables}
        return kind.model_validate(self.model_dump(include={*kind.model_fields}, exclude=left_out))

    @property
    def inputs(self) -> dict[str, Source]:
        """A run's, by their keys, such as `domains.books`. A side table goes by its field's."""
        return {
            key.removesuffix(".source")
            if key.startswith(("fields.", "user_fields."))
            else key: source
            for key, source in _sources(self, "")
            if key != "evaluation.truth"
        }

    @property
    def rule_inputs(self) -> dict[str, Source]:
        """The inputs that say what may be shown to whom."""
        names = ("catalog", "users")
        return {
            n: source for n, source in self.inputs.items() if n in names or n.startswith("rules.")
        }

    @property
    def scores_elsewhere(self) -> bool:
        """Whether the model is another output's."""
        return self.mode == "score" and self.model not in (None, self.output)

    @property
    def sources(self) -> list[Source]:
        return [source for _, source in _sources(self, "")]

    @property
    def properties(self) -> dict[str, str]:
        return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in self.spark.items()}

    @property
    def uses_catalog(self) -> bool:
        outputs = filter(None, (self.output, self.model))
        return any(output.database for output in outputs) or any(
            source.table for source in self.sources
        )


class ItemsConfig(RunConfig, ItemSettings):
    job: Literal["items"]
    """Which job this is."""
    catalog: Source
    """`item_id`, the fields' columns, and optionally `published`, `expires` and `title`."""
    fields: dict[str, FieldConfig] = Field(default_factory=dict)  # type: ignore[assignment]
    """What describes an item, by name."""
    coviews: Source | None = None
    """`item_a, item_b`, and optionally `count`."""
    events: Source | None = None
    """In place of `coviews`: `user_id` (or a named `basket_id`), `item_id`, and as in
    `personal`."""
    queries: Source | None = None
    """`item_id`. Default: every old item."""
    rules: RulesConfig = RulesConfig()

    @model_validator(mode="after")
    def _one_kind_of_behaviour(self) -> Self:
        if self.coviews and self.events:
            raise ValueError("give `coviews` or `events`, not both")
        return self


class CrossDomainConfig(RunConfig, CrossDomainSettings):
    job: Literal["cross_domain"]
    """Which job this is."""
    domains: dict[str, Source] = Field(min_length=2)
    """By name: `user_id, item_id`, and optionally `rating` (else implicit), `time`, `type` and
    `weight`."""
    users: Source | None = None
    """`user_id`. Default: every user of any domain."""
    predict: Source | None = None
    """`user_id, item_id`: the target ratings to predict."""
    catalog: Source | None = None
    """The target's items: `item_id`, and optionally `title`, `published`, `expires` and more."""
    source_catalogs: dict[str, Source] = Field(default_factory=dict)
    """By source domain: `item_id` and `title`, which reasons show."""
    rules: RulesConfig = RulesConfig()

    @model_validator(mode="after")
    def _target_is_a_domain(self) -> Self:
        if self.target not in self.domains:
            hint = suggestion(self.target, self.domains)
            raise ValueError(
                f"target: '{self.target}' is not one of {list(self.domains)}{hint and '.' + hint}"
            )
        if strays := sorted({*self.source_catalogs} - ({*self.domains} - {self.target})):
            raise ValueError(f"source_catalogs: {strays} are not among the source domains")
        return self


class PersonalConfig(RunConfig, PersonalSettings):
    job: Literal["personal"]
    """Which job this is."""
    events: Source
    """`user_id, item_id`, and optionally `time`, `type`, `weight`, `rating` and `quantity`."""
    catalog: Source | None = None
    """`item_id`, the fields' columns, and optionally `published`, `expires` and `title`."""
    fields: dict[str, FieldConfig] = Field(default_factory=dict)  # type: ignore[assignment]
    """What describes an item, by name. With `scope: all`, they and the catalog are optional."""
    users: Source | None = None
    """`user_id`, and the user fields' columns. Default: every user with an event."""
    user_fields: dict[str, FieldConfig] = Field(default_factory=dict)  # type: ignore[assignment]
    """What describes a user, by name. A side table has `user_id` in place of `item_id`."""
    rules: RulesConfig = RulesConfig()

    @model_validator(mode="after")
    def _fields_have_their_tables(self) -> Self:
        for fields, table in (("fields", "catalog"), ("user_fields", "users")):
            if getattr(self, fields) and not getattr(self, table):
                raise ValueError(f"`{fields}` need `{table}`")
        return self


Config = ItemsConfig | CrossDomainConfig | PersonalConfig


def _sources(value: object, key: str) -> Iterator[tuple[str, Source]]:
    if isinstance(value, Source):
        yield key[1:], value
    elif isinstance(value, Settings | dict):
        for name, inner in dict(value).items():
            yield from _sources(inner, f"{key}.{name}")
