"""Chromium against a real `tasker demo`."""

import os
import shutil

import pytest
from playwright.sync_api import expect

from tests.processes import Installation

expect.set_options(timeout=30_000)  # speed is for the benchmarks to judge


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    lightest = os.environ.get("TASKER_CHROMIUM", "chromium-headless-shell")
    names = lightest, "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "Install Chromium, or name it in TASKER_CHROMIUM."
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    return {**browser_type_launch_args, "executable_path": path, "args": quiet}


@pytest.fixture(scope="package")
def tasker(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("browser") / "home")


@pytest.fixture(scope="package")
def server(tasker):
    with tasker.serving("demo", "--port", "0") as server:
        yield server


@pytest.fixture(scope="package")
def cookies():
    """Of the last sign-in, since checking a password is slow on purpose."""
    return []


def is_expected(response):
    """A refusal, or the refresh of a run that has been removed."""
    is_refresh = "tasker-as-of" in response.request.headers
    return (response.request.method, response.status) in (("POST", 400), ("POST", 401)) or (
        is_refresh and response.status == 404
    )


@pytest.fixture
def console(new_context, server, cookies):
    """A signed-in page. A script error, a breach of the policy or a request elsewhere fails the test."""
    page = new_context(base_url=server.address, viewport={"width": 1280, "height": 800}).new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda it: it.url.startswith((server.address, "data:", "blob:")) or faults.append(it.url)
    )
    page.on("console", lambda it: "Content Security Policy" not in it.text or faults.append(it.text))
    page.on("response", lambda it: it.status < 400 or is_expected(it) or faults.append(it.url))
    page.context.add_cookies(cookies)
    page.goto("/monitor/")
    if "/login/" in page.url:
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(server.password)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url("**/monitor/")
        cookies[:] = page.context.cookies()
    yield page
    assert faults == []
