"""Airflow's address, credentials and other settings. The secrets live only in the environment."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import httpx
from django import forms
from django.contrib.postgres.forms import SimpleArrayField

from monitor.lib.refusals import Refusal
from monitor.models import Source
from monitor.sources.settings import SettingsForm, origin


@dataclass(frozen=True, slots=True)
class Credentials:
    prefix: str
    username: str = ""
    password: str = field(default="", repr=False)
    token: str = field(default="", repr=False)


def credentials_for(url: str, prefix: str) -> Credentials:
    username, password, token, bound_to = (
        os.environ.get(f"{prefix}_{name}", "") for name in ("USERNAME", "PASSWORD", "TOKEN", "URL")
    )
    if bound_to and origin(checked_url(bound_to)) != origin(url):
        raise Refusal(f"{prefix}_URL names another server, so the credentials {prefix}_* are not sent here")
    if not (username and password) and not token.strip():
        raise Refusal(f"set {prefix}_USERNAME and {prefix}_PASSWORD, or {prefix}_TOKEN, in the environment")
    if not re.fullmatch(r"[!-~]*", token.strip()):
        raise Refusal(f"{prefix}_TOKEN should be the token alone, with no space in it")
    return Credentials(prefix, username, password, token.strip())


def checked_url(text: str) -> str:
    """Never quotes the address, which may hold a password."""
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.userinfo:
        raise Refusal("leave the user and password out of the address: they come from the environment")
    if (
        url.scheme not in ("http", "https")
        or not url.host
        or url.query
        or url.fragment
        or (url.port or 0) > 65535
    ):
        raise Refusal("Airflow's address should look like https://airflow.example.com")
    return str(url).rstrip("/").removesuffix("/api/v2")


class AirflowForm(SettingsForm):
    system, checked_url = "airflow", staticmethod(checked_url)
    options = {
        "dags": ("--dag", "only this DAG; * stands for anything; may be repeated"),
        "tags": ("--tag", "only DAGs with this tag; may be repeated"),
    }
    dags = SimpleArrayField(
        forms.CharField(max_length=250),
        label="DAGs",
        required=False,
        help_text="Separated by commas; * stands for anything. Empty means all.",
    )
    tags = SimpleArrayField(
        forms.CharField(max_length=250), required=False, help_text="Only DAGs with one of these."
    )

    class Meta:
        help_texts = {
            "url": "Of Airflow's API server, such as https://airflow.example.com.",
            "credentials": "With AIRFLOW, the server reads AIRFLOW_USERNAME and AIRFLOW_PASSWORD, or"
            " AIRFLOW_TOKEN, from its environment. Give each Airflow its own, such as AIRFLOW_TEST.",
            "since": "Empty reads every run that Airflow has.",
        }

    @staticmethod
    def check_environment(source: Source) -> None:
        credentials_for(source.url, source.credentials)

    @staticmethod
    def describe(options: Mapping[str, list[str]]) -> str:
        return ", ".join([*options.get("dags", ()), *(f"tag {tag}" for tag in options.get("tags", ()))])
