import json

from django.test import Client

from monitor.accounts.models import Token
from monitor.sources.commands.folding import fold_pending
from tests.builders import at


def report(task, start, end=None, status=0, **more):
    ending = {} if end is None else {"finished_at": at(end), "exit_status": status}
    own = {"id": f"{task}-{start}", "number": 1 + (end is not None), "at": at(start if end is None else end)}
    return own | {"scenario": "backup", "task": task, "started_at": at(start)} | ending | more


def client_of(user, **scope):
    return Client(headers={"Authorization": f"Bearer {Token.issue(user, **scope)}"})


def send(client, *reports):
    for it in reports:
        assert client.post("/api/v1/reports/", json.dumps(it), "application/json").status_code == 202
        fold_pending()
