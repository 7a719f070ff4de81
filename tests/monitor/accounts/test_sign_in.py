import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db.models import F
from django.test import Client

from monitor.accounts.models import SignInTry, Token
from monitor.accounts.roles import role_of

SECRET = "s" * 20


def sign_in(password, name="ops", address="10.0.0.1", page="/accounts/login/"):
    reply = Client().post(page, {"username": name, "password": password}, REMOTE_ADDR=address)
    return "in" if reply.status_code == 302 else "throttled" if "Too many sign-ins" in reply.text else "wrong"


@pytest.fixture
def ops(db):
    return User.objects.create_superuser("ops", password="right")


@pytest.mark.parametrize("page", ["/accounts/login/", "/admin/login/"])
def test_five_wrong_passwords_stop_that_address_for_a_while(ops, page):
    tries = [sign_in(it, page=page) for it in ["no"] * 4 + ["right"] + ["no"] * 6 + ["right"]]
    assert tries == ["wrong"] * 4 + ["in"] + ["wrong"] * 5 + ["throttled"] * 2
    assert sign_in("right", address="10.0.0.2") == "in"
    SignInTry.objects.update(at=F("at") - timedelta(minutes=16))
    assert sign_in("right") == "in"


def test_guesses_that_are_spread_over_names_or_addresses_stop_too(ops):
    assert [sign_in("no", name=f"user{n}") for n in range(51)][-2:] == ["wrong", "throttled"]
    assert [sign_in("no", address=f"10.0.1.{n}") for n in range(51)][-2:] == ["wrong", "throttled"]


def test_users_create_and_revoke_their_own_tokens_only(viewer, operator):
    secret = re.search(r"tasker_[\w-]{40,}", viewer.post("/accounts/tokens/", {"name": "grafana"}).text)[0]
    assert "You have a token of this name" in viewer.post("/accounts/tokens/", {"name": "grafana"}).text
    program, token = Client(headers={"Authorization": f"Bearer {secret}"}), Token.objects.get()
    assert secret not in (page := viewer.get("/accounts/tokens/").text)
    assert "grafana" in page
    assert "grafana" not in operator.post("/accounts/tokens/", {"revoke": token.id}).text
    assert program.get("/metrics").status_code == 200
    assert program.post("/accounts/tokens/", {"name": "more"}).status_code == 302
    viewer.post("/accounts/tokens/", {"revoke": token.id})
    assert (program.get("/metrics").status_code, Token.objects.count()) == (401, 0)


def test_a_proxy_names_the_user_only_when_switched_on_and_with_its_secret(db, settings):
    def status(client=None, **headers):
        return (client or Client()).get("/monitor/", headers=headers).status_code

    both = {"X-Forwarded-User": "ana", "Tasker-Proxy-Secret": SECRET}
    assert status(**both) == status(**{"Remote-User": "ana"}) == 302
    settings.TASKER_PROXY_USER_HEADER, settings.TASKER_PROXY_SECRET = "X-Forwarded-User", SECRET
    settings.AUTHENTICATION_BACKENDS = [
        *settings.AUTHENTICATION_BACKENDS,
        "monitor.accounts.backends.ProxyBackend",
    ]
    assert status(**both | {"Tasker-Proxy-Secret": "guess"}) == status(**{"X-Forwarded-User": "ana"}) == 302
    assert not User.objects.exists()
    assert status(browser := Client(), **both) == 200
    assert (role_of(user := User.objects.get()), user.has_usable_password()) == ("viewer", False)
    assert status(browser) == 302
    User.objects.update(is_active=False)
    assert status(**both) == 302


def test_a_new_password_lifts_the_lock(ops):
    assert [sign_in("no") for _ in range(6)][-1] == "throttled"
    ops.set_password("new")
    ops.save()
    assert sign_in("new") == "in"


def test_the_second_tab_of_a_sign_in_leads_on(ops):
    browser = Client(enforce_csrf_checks=True)
    token = str(browser.get("/accounts/login/").context["csrf_token"])
    form = {"username": "ops", "password": "right", "csrfmiddlewaretoken": token, "next": "/sla/"}
    assert [browser.post("/accounts/login/", form).url for _ in range(2)] == ["/sla/"] * 2
    assert browser.post("/accounts/login/", form | {"next": "//example.com/"}).url == "/"
    stale = browser.post("/accounts/tokens/", {"name": "x", "csrfmiddlewaretoken": token})
    assert (stale.status_code, "Nothing was changed" in stale.text, Token.objects.count()) == (403, True, 0)


def test_the_api_docs_lead_to_the_sign_in_and_the_schema_comes_as_json(viewer):
    assert Client().get("/api/docs/").url == "/accounts/login/?next=/api/docs/"
    assert Client().get("/api/schema/").status_code == 401
    assert viewer.get("/api/schema/?format=json").json()["info"]["title"] == "Tasker Console API"


@pytest.mark.parametrize("change", [{"role": "viewer", "is_active": "on"}, {"role": "admin"}])
def test_the_only_admin_cannot_lock_everyone_out(ops, change):
    browser, page = Client(), f"/admin/auth/user/{ops.id}"
    browser.force_login(ops)
    assert "This is the only admin" in browser.post(f"{page}/change/", {"username": "ops", **change}).text
    assert browser.post(f"{page}/delete/", {"post": "yes"}).status_code == 403
    browser.post(
        "/admin/auth/user/", {"action": "delete_selected", "_selected_action": ops.id, "post": "yes"}
    )
    assert User.objects.filter(id=ops.id).exists()
    User.objects.create_superuser("second")
    assert browser.post(f"{page}/change/", {"username": "ops", **change}).status_code == 302
