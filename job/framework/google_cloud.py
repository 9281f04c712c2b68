"""Building Google's clients, and turning their exceptions into a cause and a remedy.

Each client is imported when it is asked for, since that takes up to a second.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import requests
from google.api_core import exceptions as api
from google.auth import exceptions as auth

from job.framework.errors import JobError

if TYPE_CHECKING:
    from google.cloud import bigquery

GOOGLE_ERRORS = (api.GoogleAPIError, auth.GoogleAuthError, requests.RequestException)

_SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
# BigQuery and Cloud Storage also answer 403 for quota, billing and an API that is off.
_LACKS_ROLE = ("accessDenied", "forbidden")


def bigquery_client(table_id: str) -> bigquery.Client:
    from google.cloud import bigquery

    # From the right, because a project may be named example.com:shop.
    return bigquery.Client(project=table_id.rsplit(".", 2)[0])


def bigquery_read_client() -> Any:
    import grpc  # type: ignore[import-untyped, unused-ignore]
    from google.cloud.bigquery_storage_v1 import BigQueryReadClient

    client: Any = BigQueryReadClient
    if emulator := os.environ.get("BIGQUERY_STORAGE_EMULATOR_HOST"):
        transport = client.get_transport_class("grpc")
        return client(transport=transport(channel=grpc.insecure_channel(emulator)))
    return client()


@cache
def storage_client() -> Any:
    from google.cloud.storage import Client  # type: ignore[import-untyped, unused-ignore]

    return Client(project=None)  # objects need no project, so none is looked for


def endpoint(service: str, prefix: str = "") -> str:
    given = os.environ.get(f"LEAGUE_{service.upper()}_ENDPOINT")
    return given.rstrip("/") if given else f"https://{prefix}{service}.googleapis.com"


@contextmanager
def google_errors(action: str, *, needs: str = "") -> Iterator[None]:
    """`action` completes "Cannot ..."; `needs` names the roles that allow it."""
    try:
        yield
    except GOOGLE_ERRORS as error:
        raise JobError(f"Cannot {action}: {explain(error, needs)}") from error


def explain(error: BaseException, needs: str = "") -> str:
    if isinstance(error, api.RetryError):
        return explain(error.cause, needs)
    if isinstance(error, auth.DefaultCredentialsError):
        return f"no usable Google Cloud credentials were found. {_SIGN_IN}"
    if isinstance(error, auth.RefreshError | api.Unauthorized):
        return f"Google did not accept your credentials, which may have expired. {_SIGN_IN}"
    if isinstance(error, auth.TransportError | requests.RequestException | ConnectionError):
        return "Google Cloud cannot be reached. Check the network and any proxy, and try again."
    if not isinstance(error, api.GoogleAPICallError):
        return str(error)
    detail = _detail(error)
    cause = f"{detail.get('message') or error.message}".strip().rstrip(".") + "."
    if needs and isinstance(error, api.Forbidden) and detail.get("reason") in (None, *_LACKS_ROLE):
        return f"{cause} The account needs {needs}."
    if isinstance(error, api.ServerError | api.TooManyRequests):
        return f"{cause} Try again later."
    return cause


def _detail(error: api.GoogleAPICallError) -> dict[str, str]:
    """The service's own reason and message, without the request around them."""
    details = error.errors
    if not details and error.response is not None:  # Cloud Storage's transfers leave them unparsed
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            details = error.response.json()["error"]["errors"]
    return next((each for each in details if isinstance(each, dict)), {})
