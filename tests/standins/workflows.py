"""Google Workflows and Cloud Scheduler: the `workflows-emulator` library, behind their REST APIs.

The library is called in this process, with anonymous credentials, and reaches only the stand-ins
that it is given. Where it is laxer or other than Google's documentation, it is corrected here.
"""

import base64
import json
import logging
import pickle
import re
import sys
import time
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import urlsplit

import requests
import yaml
from google.auth.credentials import AnonymousCredentials

from tests.project import ROOT
from tests.standins.loopback import LoopbackServer, error_reply, json_reply

TOOLS = ROOT / ".tools" / "workflows"


class WorkflowsStandIn(LoopbackServer):
    """`workflows` and `jobs` hold the deployed resources by path. An execution ends at once."""

    def __init__(self, patch, **services):
        super().__init__()
        self.workflows, self.jobs, self.executions = {}, {}, {}
        self.now = time.time()
        self.while_asleep = lambda: None
        self.steps = 0
        self._hosts = {f"{name}.googleapis.com": each.url for name, each in services.items()}
        self._variables = []
        self._emulator = self._load_emulator(patch)

    @property
    def environment(self):
        names = ("LEAGUE_WORKFLOWEXECUTIONS_ENDPOINT", "LEAGUE_CLOUDSCHEDULER_ENDPOINT")
        return dict.fromkeys(names, self.url)

    def fire(self, name, at=None):
        """Does what the Scheduler job of that name says, at a time in ISO form."""
        if at:
            self.now = datetime.fromisoformat(at).timestamp()
        (target,) = (job["httpTarget"] for path, job in self.jobs.items() if path.endswith(name))
        pattern = r"https://workflowexecutions\.googleapis\.com/v1/(.+)/executions"
        call = json.loads(base64.b64decode(target["body"]))
        return self._execute(re.fullmatch(pattern, target["uri"])[1], call["argument"])

    def answer(self, request):
        path, is_execution, number = request.path.removeprefix("/v1/").partition("/executions")
        if path.endswith(":run"):
            self.fire(path.removesuffix(":run"))
            return json_reply({})
        if path not in (self.workflows if is_execution else self.jobs):
            return error_reply(404, f"{path} was not found", "notFound")
        if not is_execution:
            return json_reply(self.jobs[path])
        if request.method == "POST":
            return json_reply(self._execute(path, request.json()["argument"]))
        executions = self.executions.get(path, [])
        if number:
            return json_reply(executions[int(number[1:])])
        assert request.query["view"] == "FULL"  # any other leaves out the result and the error
        newest = executions[::-1][: int(request.query["pageSize"])]
        return json_reply({"executions": newest} if newest else {})

    def _execute(self, path, argument):
        workflow, executions = self.workflows[path], self.executions.setdefault(path, [])
        execution = {
            "name": f"{path}/executions/{len(executions)}",
            "startTime": datetime.fromtimestamp(self.now, UTC).isoformat(),
            "state": "ACTIVE",
        }
        executions.append(execution)
        source = yaml.load(workflow["sourceContents"], yaml.CSafeLoader)
        self._variables.append(workflow["userEnvVars"])
        try:
            result = self._emulator.execute_workflow(source, {"args": json.loads(argument)})
            execution |= {"state": "SUCCEEDED", "result": json.dumps(result)}
        except self._emulator.WorkflowError as error:
            execution |= {"state": "FAILED", "error": {"payload": json.dumps(error.payload)}}
        finally:
            self._variables.pop()
            self.now += 1
        return execution

    def _sleep(self, seconds):
        self.now += seconds
        self.while_asleep()

    def _load_emulator(self, patch):
        if str(TOOLS) not in sys.path:
            sys.path.append(str(TOOLS))
        # It asks a newer typeguard than cdktf's to check modules that it does not have.
        patch.setattr("typeguard.install_import_hook", lambda _: None, raising=False)
        from workflows_emulator import main, render
        from workflows_emulator.lib import http_utils, map_utils, sys_utils

        send, run_step = http_utils.request, main.execute_step

        def request(method, url, auth, **rest):
            assert auth == {"type": "OAuth2"}
            parts = urlsplit(url)
            try:
                return send(method, self._hosts[parts.netloc] + parts.path, auth=auth, **rest)
            except requests.HTTPError as error:
                reply = {"code": error.response.status_code, "body": error.response.json()}
                raise main.WorkflowError(message="HTTP", tags=["HttpError"], **reply) from None
            except requests.RequestException:
                raise main.WorkflowError(message="broken", tags=["ConnectionError"]) from None

        def value_of(text, context):
            """Without the library's detour through YAML, which alters values."""
            if not text.startswith("${"):
                return text
            return json.loads(json.dumps(render.run_code(text[2:-1], context)))

        def get(found, keys):
            for key in [keys] if isinstance(keys, str) else keys:
                found = found.get(key) if isinstance(found, dict) else None
            return found

        def count_step(*arguments, **named):
            self.steps += 1
            return run_step(*arguments, **named)

        patch.delenv("GOOGLE_CLOUD_SERVICE_ACCOUNT_NAME", raising=False)
        patch.setattr(http_utils, "default", lambda scopes: (AnonymousCredentials(), None))
        patch.setattr(http_utils, "request", request)
        patch.setattr(map_utils, "get", get)
        patch.setattr(sys_utils, "now", lambda: self.now)
        patch.setattr(sys_utils, "sleep", self._sleep)
        patch.setattr(sys_utils, "get_env", lambda name: self._variables[-1].get(name))
        patch.setattr(render, "render_str", value_of)
        # It copies all variables for each expression, and pickle does that many times faster.
        patch.setattr(render, "copy", SimpleNamespace(deepcopy=_copied))
        patch.setattr(main, "execute_step", count_step)
        patch.setattr(render, "logger", logging.Logger("quiet", logging.CRITICAL))
        patch.setattr(main, "sleep", lambda seconds: None)
        # An assignment that fails would keep the real one forever.
        patch.setattr(main, "LOCK", SimpleNamespace(acquire=lambda: None, release=lambda: None))
        return main


def _copied(value):
    return pickle.loads(pickle.dumps(value))
