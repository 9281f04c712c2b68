"""Reads settings.toml, and checks each key on its own."""

from __future__ import annotations

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infra.model.runtimes import RUNTIMES

FILE_NAME = "settings.toml"
CHECKOUT = Path(__file__).parents[2]
DEFAULT_NAME = "league"
DEFAULT_ENVIRONMENT = "dev"
PROJECT_ID = r"(?:[a-z0-9][a-z0-9.-]*[a-z0-9]:)?[a-z][a-z0-9-]{4,28}[a-z0-9]"
# Cloud Storage also refuses close misspellings of the word.
RESERVED_IN_BUCKET_NAMES = re.compile(r"^g[o0]{2}g|g[o0]{2}g[l1][e3]")

_REGION = r"[a-z]+(?:-[a-z]+)+[0-9]+"
_EMAIL = r"[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+"
LABEL_KEY = r"[a-z](?:[a-z0-9-]{0,61}[a-z0-9])?"
LABEL_VALUE = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_MAX_LABELS = 20  # of Dataproc's 32; the rest are for the project's own
_NAME = r"[a-z](?:[a-z0-9-]*[a-z0-9])?"
# The tightest limit is on the account id NAME-ENVIRONMENT-history: 30 characters.
_MAX_NAME_AND_ENVIRONMENT = 30 - len("--history")

Environment = dict[str, Any]


class SettingsError(Exception):
    """One line that names the key at fault and says what to write."""


@dataclass(frozen=True)
class Rule:
    accepts: Callable[[Any], bool]
    expected: str


def _text(pattern: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value))


def _texts(pattern: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(_text(pattern), value))


def _is_bucket_prefix(value: Any) -> bool:
    return _text(r"[a-z0-9][a-z0-9-]{0,54}")(value) and not RESERVED_IN_BUCKET_NAMES.search(value)


def _are_labels(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and len(value) <= _MAX_LABELS
        and _texts(rf"(?!goog|app$|environment$){LABEL_KEY}")(list(value))
        and _texts(LABEL_VALUE)(list(value.values()))
    )


def _are_tables(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(item, dict) for item in value.values())


SWITCH = Rule(lambda value: isinstance(value, bool), "true or false, without quotes")
RULES = {
    "project": Rule(_text(PROJECT_ID), 'a project id, such as "my-league-dev"'),
    "region": Rule(_text(_REGION), 'a region, such as "europe-west1"'),
    "protect_data": SWITCH,
    "dataset": Rule(_text(r"[A-Za-z0-9][A-Za-z0-9_]{0,1023}"), "letters, digits and _"),
    "bucket_prefix": Rule(
        _is_bucket_prefix, 'at most 55 lower-case letters, digits and -, without "google"'
    ),
    "subnet": Rule(
        _text(rf"(?:projects/{PROJECT_ID}/regions/{_REGION}/subnetworks/)?{LABEL_KEY}"),
        'a subnet\'s name, or "projects/HOST/regions/REGION/subnetworks/NAME"',
    ),
    "runtime": Rule(
        lambda value: isinstance(value, str) and value in RUNTIMES,
        "one of " + ", ".join(f'"{version}"' for version in RUNTIMES) + ", in quotes",
    ),
    "history_server": SWITCH,
    "ephemeral_clusters": SWITCH,
    "cluster_accounts": Rule(
        _texts(r"[a-z0-9-]+@[a-z0-9.-]+\.gserviceaccount\.com"),
        "a list of service account addresses",
    ),
    "submitters": Rule(
        _texts(rf"(?:user|group|serviceAccount):{_EMAIL}|principal(?:Set)?://[\w./*@:+-]+"),
        'a list such as ["user:ada@example.com", "group:data@example.com"]',
    ),
    "cloud_build": SWITCH,
    "state_bucket": Rule(
        _text(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]"), "a bucket's name, without gs://"
    ),
    "labels": Rule(
        _are_labels,
        f'at most {_MAX_LABELS} labels such as {{ team = "data" }}, in lower-case letters, '
        "digits and -, other than app and environment",
    ),
    "accept_loss": Rule(_texts(r"\S+"), "a list of the entries that a refused deploy named"),
    "schedules": Rule(_are_tables, "a table for each schedule, such as [prod.schedules.nightly]"),
    "alert_emails": Rule(_texts(_EMAIL), 'a list such as ["data@example.com"]'),
    "github_repository_id": Rule(
        lambda value: type(value) is int and value > 0,
        "a repository's number, without quotes: `gh api repos/OWNER/NAME --jq .id` prints it",
    ),
    "pipelines": Rule(_are_tables, "a table for each pipeline, such as [dev.pipelines.orders]"),
}


def selected_environment() -> str:
    return os.environ.get("LEAGUE_ENV") or DEFAULT_ENVIRONMENT


def project_folder() -> Path:
    """Where settings.toml is: here or above, else in the checkout that this code belongs to."""
    here = Path.cwd()
    folders = (here, *here.parents, CHECKOUT)
    return next((folder for folder in folders if (folder / FILE_NAME).exists()), here)


def read_file() -> tuple[str, dict[str, Environment]]:
    """The project's name and its environments. With no file, the shipped `dev` alone."""
    try:
        text = (project_folder() / FILE_NAME).read_text(encoding="utf-8-sig")
        environments = tomllib.loads(text)
    except FileNotFoundError:
        return DEFAULT_NAME, {DEFAULT_ENVIRONMENT: {"protect_data": False}}
    except (OSError, ValueError) as error:
        raise SettingsError(f"{FILE_NAME} cannot be read: {error}") from None
    name = environments.pop("name", DEFAULT_NAME)
    if not _text(_NAME)(name) or RESERVED_IN_BUCKET_NAMES.search(name):
        raise SettingsError(
            f"{FILE_NAME}: name is {name!r}, but must be lower-case letters, digits and -, "
            'starting with a letter, and without "goog".'
        )
    for environment, values in environments.items():
        _check_environment(environment, values)
        if len(name + environment) > _MAX_NAME_AND_ENVIRONMENT:
            raise SettingsError(
                f"{FILE_NAME}: the name {name!r} and the environment {environment!r} may have "
                f"{_MAX_NAME_AND_ENVIRONMENT} characters together, or the id of the account "
                f"{name}-{environment}-history is too long."
            )
    return name, environments


def pick(environments: dict[str, Environment], name: str) -> Environment:
    if name in environments:
        return environments[name]
    if not (project_folder() / FILE_NAME).exists():
        raise SettingsError(f"LEAGUE_ENV is {name!r}, but this folder has no {FILE_NAME}.")
    raise SettingsError(
        f"{FILE_NAME} has no environment {name!r}; add it, "
        f"or set LEAGUE_ENV to one that it has ({', '.join(environments) or 'none yet'})."
    )


def key_error(environment: str, key: str, problem: str) -> SettingsError:
    return SettingsError(f"{FILE_NAME}: {environment}.{key} {problem}")


def unknown_key(table: str, key: str, kind: str, known: Collection[str]) -> SettingsError:
    close = difflib.get_close_matches(key, known, n=1)
    hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}."
    return key_error(table, ascii(key)[1:-1], f"is not a {kind}; {hint}")


def check_keys(table: str, values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for key, value in values.items():
        if key not in rules:
            raise unknown_key(table, key, "setting", rules)
        if not rules[key].accepts(value):
            raise key_error(table, key, f"is {value!r}, but must be {rules[key].expected}.")


def _check_environment(name: str, environment: object) -> None:
    if not isinstance(environment, dict):
        raise SettingsError(f"{FILE_NAME}: {name!r} must be under an environment, such as [dev].")
    if not re.fullmatch(_NAME, name):
        raise SettingsError(
            f"{FILE_NAME}: the environment name {name!r} must be lower-case letters, "
            "digits and -, starting with a letter."
        )
    if "name" in environment:
        raise key_error(name, "name", "belongs at the top of the file, above every environment.")
    check_keys(name, environment, RULES)
