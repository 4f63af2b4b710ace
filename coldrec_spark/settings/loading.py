"""Read a config file: overrides, the environment, and paths."""

from __future__ import annotations

import copy
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from coldrec_spark.errors import ConfigError
from coldrec_spark.settings.base import suggestion, validated
from coldrec_spark.settings.config import Config, CrossDomainConfig, ItemsConfig, PersonalConfig
from coldrec_spark.settings.fields import FieldSettings
from coldrec_spark.settings.output import Output
from coldrec_spark.settings.source import Source

JOBS: dict[str, type[Config]] = {
    "items": ItemsConfig,
    "cross_domain": CrossDomainConfig,
    "personal": PersonalConfig,
}
VARIABLE = re.compile(r"\$\{(\w+)\}")
SHORTEST_SECRET = 4
MAX_VALUES = 200_000


class _Loader(yaml.SafeLoader):
    """Leaves dates as text for the settings to check, and refuses a key that is given twice."""

    def construct_document(self, node: yaml.Node) -> Any:
        """An alias can stand for a billion values, or for itself."""
        waiting, values = [node], 0
        while waiting:
            inner = waiting.pop().value
            if isinstance(inner, list):
                waiting += [
                    n
                    for member in inner
                    for n in (member if isinstance(member, tuple) else [member])
                ]
                values += len(inner)
            if values > MAX_VALUES:
                raise ConfigError(
                    f"The config has over {MAX_VALUES:,} values once its YAML aliases (*name) are "
                    "written out. Does one refer to itself?"
                )
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = Counter(str(key.value) for key, _ in node.value)
        if twice := [key for key, count in keys.items() if count > 1]:
            raise yaml.MarkedYAMLError(f"the key '{twice[0]}' is given twice", node.start_mark)
        self.flatten_mapping(node)
        for key, _ in node.value:  # a key is a name, even if it is `true`, `no` or `1.0`
            if isinstance(key, yaml.ScalarNode):
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


class Secrets(dict[str, str]):
    """The environment variables that configs have read."""

    def expand(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.expand(inner) for inner in value]
        return VARIABLE.sub(self._read, value) if isinstance(value, str) else value

    def hide(self, text: str) -> str:
        """The text with each variable's name in place of its value."""
        for name, value in sorted(self.items(), key=lambda pair: -len(pair[1])):
            if len(value) >= SHORTEST_SECRET:
                text = text.replace(value, f"${{{name}}}")
        return text

    def masked(self, written: str) -> str:
        """A text as it was written, but with the values that are too short to be secrets."""

        def mask(found: re.Match[str]) -> str:
            return self[found[1]] if len(self[found[1]]) < SHORTEST_SECRET else found[0]

        return VARIABLE.sub(mask, written)

    def _read(self, found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ConfigError(f"The config uses {found[0]}, which is not set in the environment.")
        self[found[1]] = os.environ[found[1]]
        return self[found[1]]


@dataclass(frozen=True)
class Loaded:
    config: Config
    written: dict[str, Any]
    """As the user wrote it, with the overrides, and with `${...}` unexpanded."""
    folder: Path
    secrets: Secrets
    has_fixed_moment: bool = False
    """Whether the file names `as_of`, and the command line does not."""

    def changed(self, changes: Mapping[tuple[str, ...], Any]) -> Loaded:
        written = copy.deepcopy(self.written)
        for key, value in changes.items():
            assign(written, key, value)
        return _interpret(written, self.folder, self.secrets, "config")


def as_written(path: Path) -> dict[str, Any]:
    try:
        written = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise ConfigError(f"The config {path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML in UTF-8: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply to be a config.") from None
    if not isinstance(written, dict):
        raise ConfigError(f"{path} must hold keys and values, such as `job: items`.")
    return written


def load(
    path: Path,
    as_of: str | None = None,
    overrides: Iterable[str] = (),
    secrets: Secrets | None = None,
) -> Loaded:
    written, overrides = as_written(path), list(overrides)
    is_fixed = (
        bool(written.get("as_of"))
        and not as_of
        and not any(override.startswith("as_of=") for override in overrides)
    )
    for override in overrides:
        key, has_value, text = override.partition("=")
        if not has_value:
            raise ConfigError(f"--set takes key=value, not '{override}'.")
        try:
            value = yaml.load(text, _Loader)
        except yaml.YAMLError:
            value = text
        assign(written, tuple(key.split(".")), value)
    if as_of:
        written["as_of"] = as_of
    loaded = _interpret(
        written, path.absolute().parent, Secrets() if secrets is None else secrets, str(path)
    )
    return replace(loaded, has_fixed_moment=is_fixed)


def assign(written: dict[str, Any], key: tuple[str, ...], value: Any) -> None:
    if key[0] == "spark" and len(key) > 2:  # a property's name has dots of its own
        key = ("spark", ".".join(key[1:]))
    for part in key[:-1]:
        inner = written.get(part)
        inner = {"path": inner} if isinstance(inner, str) else inner
        written[part] = dict(inner) if isinstance(inner, dict) else {}  # an alias may share it
        written = written[part]
    written[key[-1]] = value


def _interpret(written: dict[str, Any], folder: Path, secrets: Secrets, where: str) -> Loaded:
    values = {key: value for key, value in secrets.expand(written).items() if value is not None}
    if (job := str(values.get("job"))) not in JOBS:
        raise ConfigError(
            f"{where}: the key 'job' must be items or cross_domain or personal."
            + suggestion(job, JOBS)
        )
    config = validated(JOBS[job], values, where)
    base = _resolved(config.base or ".", str(folder))
    config = _with_paths(config, base).model_copy(update={"base": base})
    if config.checkpoint_dir:
        config = config.model_copy(
            update={"checkpoint_dir": _resolved(config.checkpoint_dir, base)}
        )
    return Loaded(config, written, folder, secrets)


def _with_paths(value: Any, base: str) -> Any:
    if isinstance(value, Source | Output):
        return value.model_copy(update={"path": value.path and _resolved(value.path, base)})
    if isinstance(value, FieldSettings) and isinstance(value.embed, str):
        folder = _resolved(value.embed, base)
        value = value.model_copy(update={"embed": folder}) if os.path.isdir(folder) else value
    if isinstance(value, BaseModel):
        given = {name: getattr(value, name) for name in value.model_fields_set}
        return value.model_copy(update=_with_paths(given, base))
    if isinstance(value, dict):
        return {key: _with_paths(inner, base) for key, inner in value.items()}
    return value


def _resolved(path: str, base: str) -> str:
    if re.match(r"\w[\w+.-]+:/", path):
        return path
    joined = os.path.join(base, os.path.expanduser(path))
    return joined if ":/" in joined else os.path.normpath(joined)
