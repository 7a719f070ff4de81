import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

from monitor.accounts.models import Token
from monitor.accounts.roles import ensure_admin, role_of
from tests.builders import document, save, task, text_of


def bearer(capsys, *arguments):
    call_command("token", *arguments)
    secret = capsys.readouterr().out.strip()
    return secret, Client(headers={"Authorization": f"Bearer {secret}"}, enforce_csrf_checks=True)


@pytest.mark.parametrize(
    ("role", "imports", "administers"),
    [("viewer", False, False), ("operator", True, False), ("admin", True, True)],
)
def test_what_each_role_may_do(request, role, imports, administers):
    client, run = request.getfixturevalue(role), save(task("a", (0, 1)))
    for address in (
        "/monitor/",
        run.row.get_absolute_url(),
        "/api/v1/",
        "/api/docs/",
        "/accounts/preferences/",
    ):
        assert client.get(address).status_code == 200
    assert client.get("/import/").status_code == (200 if imports else 403)
    assert (
        client.post("/import/").status_code
        == client.post("/api/v1/imports/").status_code
        == (400 if imports else 403)
    )
    assert client.post("/api/v1/runs/", document(), "application/json").status_code == (
        200 if imports else 403
    )
    assert client.get("/admin/auth/user/").status_code == (200 if administers else 302)


def test_a_token_is_stored_hashed_and_carries_its_users_role(db, capsys):
    secret, client = bearer(capsys, "ci")
    assert secret not in str(list(Token.objects.values()))
    assert client.get("/api/v1/runs/").status_code == 200
    assert client.post("/api/v1/runs/", document(), "application/json").status_code == 403
    _, client = bearer(capsys, "ci", "--role", "operator")
    assert client.post("/api/v1/runs/", document(), "application/json").status_code == 201
    bearer(capsys, "ci")
    assert role_of(User.objects.get()) == "operator"


@pytest.mark.parametrize(
    "revoke", [lambda: Token.objects.all().delete(), lambda: User.objects.update(is_active=False)]
)
def test_a_revoked_token_stops_working(db, capsys, revoke):
    _, client = bearer(capsys, "ci")
    revoke()
    assert client.get("/api/v1/runs/").status_code == 401


def test_a_browsers_sign_in_needs_the_csrf_token_to_write(operator):
    client = Client(enforce_csrf_checks=True)
    client.force_login(operator.user)
    assert client.post("/api/v1/runs/", document(), "application/json").status_code == 403


def test_an_expired_sign_in_sends_the_whole_page_to_sign_in(client, db):
    reply = client.get(
        "/monitor/", headers={"HX-Request": "true", "HX-Current-URL": "http://testserver/monitor/?q=a"}
    )
    assert reply["HX-Redirect"] == "/accounts/login/?next=%2Fmonitor%2F%3Fq%3Da"


def test_an_admin_is_made_only_while_none_can_sign_in(client, db, capsys):
    bearer(capsys, "admin", "--role", "admin")
    name, password = ensure_admin()
    assert name == "admin2"
    assert client.login(username=name, password=password)
    assert ensure_admin() is None


def test_an_admin_sets_roles(admin):
    fields = {"username": "new", "role": "operator", "usable_password": "false"}
    assert admin.post("/admin/auth/user/add/", fields).status_code == 302
    user = User.objects.get(username="new")
    assert (role_of(user), user.is_staff) == ("operator", False)
    admin.post(f"/admin/auth/user/{user.id}/change/", {"username": "new", "role": "admin", "is_active": "on"})
    assert User.objects.filter(username="new", is_superuser=True, is_staff=True).exists()


def test_a_user_chooses_a_zone_and_returns_only_to_our_own_pages(viewer):
    assert (
        viewer.post("/accounts/preferences/?next=/monitor/", {"timezone": "Asia/Tokyo"})["Location"]
        == "/monitor/"
    )
    assert "Times in Asia/Tokyo" in text_of(viewer.get("/monitor/"))
    assert (
        viewer.post("/accounts/preferences/?next=//elsewhere", {"timezone": "UTC"})["Location"]
        == "/accounts/preferences/"
    )
