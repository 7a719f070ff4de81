"""Sockets, on a real server."""

import json
from contextlib import closing

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.builders import task
from tests.processes import Installation


@pytest.fixture(scope="module")
def tasker(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("live") / "home", TASKER_URL="")


@pytest.fixture(scope="module")
def server(tasker):
    with tasker.serving() as server:
        yield server


@pytest.fixture
def client(server):
    with closing(server.signed_in()) as client:
        yield client


def socket(server, session, origin=True, path="/live/"):
    return connect(
        server.address.replace("http", "ws") + path,
        origin=server.address if origin is True else origin,
        additional_headers={"Cookie": f"tasker_session={session}"},
        proxy=None,
    )


def until(connection, condition):
    """The messages up to the first that meets the condition."""
    messages = [json.loads(connection.recv(timeout=20))]
    while not condition(messages[-1]):
        messages.append(json.loads(connection.recv(timeout=20)))
    return messages


def test_a_socket_needs_a_user_and_our_own_origin(server, client):
    session = client.cookies["tasker_session"]
    other_port = server.address.rpartition(":")[0] + ":1"
    for arguments in [
        ("none",),
        (session, None),
        (session, other_port),
        (session, "null"),
        (session, True, "/x"),
    ]:
        with pytest.raises(InvalidStatus, match="403"):
            socket(server, *arguments)
    with socket(server, session) as connection:
        assert until(connection, lambda it: it["listening"])
    client.post("/accounts/logout/", data={"csrfmiddlewaretoken": client.cookies["csrftoken"]})
    with pytest.raises(InvalidStatus, match="403"):
        socket(server, session)


def test_a_change_by_another_process_is_announced_and_a_burst_is_coalesced(tasker, server, client):
    with socket(server, client.cookies["tasker_session"]) as connection:
        until(connection, lambda it: it["listening"])
        run = tasker.store(task("a", (0, 1)))
        until(connection, lambda it: str(run) in it["changed"])
        tasker.sql("SELECT pg_notify('tasker_runs', n::text) FROM generate_series(1000, 1149) n")
        messages = until(connection, lambda it: "1149" in it["changed"])
        assert {topic for it in messages for topic in it["changed"]} >= set(map(str, range(1000, 1150)))
        assert len(messages) <= 4
        tasker.sql("SELECT pg_notify('tasker_runs', n::text) FROM generate_series(1, 5000) n")
        assert len(until(connection, lambda it: "*" in it["changed"])) <= 4


def test_a_lost_listen_is_said_and_heals_with_the_pool(tasker, server, client):
    with socket(server, client.cookies["tasker_session"]) as connection:
        until(connection, lambda it: it["listening"])
        tasker.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
        )
        until(connection, lambda it: not it["listening"])
        until(connection, lambda it: it["listening"] and "*" in it["changed"])
        assert client.get("/").status_code == 200
        run = tasker.store(task("a", (0, 1)), key="after")
        until(connection, lambda it: str(run) in it["changed"])
