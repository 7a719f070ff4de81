"""Asks Dagster's GraphQL API. It sends only queries, though the same URL takes mutations too."""

from collections.abc import Iterator
from typing import Any

from monitor.lib.refusals import Refusal
from monitor.sources.base import NotSignedIn, Unavailable
from monitor.sources.dagster import queries
from monitor.sources.dagster.replies import Events, Run, Runs
from monitor.sources.http import Api

PAGE = 100


class Client(Api):
    title, what_it_is = "Dagster", "Dagster's webserver"

    def check_it_answers(self) -> None:
        self.ask("{version}")

    def ask(self, query: str, **variables: object) -> dict[str, Any]:
        reply = self._send("POST", "/graphql", json={"query": query, "variables": variables})
        if reply.status_code in (401, 403):
            raise self._not_signed_in(reply)
        if reply.status_code in (404, 405):
            raise NotSignedIn(f"there is no /graphql at this URL; is it that of {self.what_it_is}?")
        body = self._object(reply)
        if isinstance(errors := body.get("errors"), list) and errors:
            said = self._without_secrets(str(errors[0].get("message") if isinstance(errors[0], dict) else ""))
            if reply.status_code == 400:
                raise Refusal(
                    f"Dagster does not understand our query ({said}); it takes {queries.OLDEST} or later"
                )
            raise Refusal(f"Dagster answers with an error: {said}")
        if not isinstance(data := body.get("data"), dict):
            raise self._refusal(reply, "/graphql")
        for answer in data.values():
            if isinstance(answer, dict) and answer.get("__typename") == "PythonError":
                raise Unavailable(f"Dagster has failed: {self._without_secrets(str(answer.get('message')))}")
        return data

    def runs(self, **wanted: object) -> Iterator[dict[str, Any]]:
        """The newest first."""
        rows = self._page(wanted, None)
        while True:
            yield from rows
            if len(rows) < PAGE:
                return
            # A cursor whose run has been deleted gives nothing.
            last = rows[-1]
            rows = self._page(wanted, last["id"]) or self._page(
                wanted | {"createdBefore": last["creationTime"]}, None
            )

    def runs_in(self, query: str, **variables: object) -> list[Run]:
        """Those of all the query's lists, each once."""
        lists = (self.parsed(Runs, it).results for it in self.ask(query, **variables).values())
        return list({run.id: run for runs in lists for run in runs}.values())

    def events(self, run: str, cursor: str | None) -> Iterator[Events]:
        while True:
            yield (
                page := self.parsed(Events, self.ask(queries.EVENTS, run=run, cursor=cursor)["logsForRun"])
            )
            if not (page.hasMore and page.events):
                return
            cursor = page.cursor

    def _page(self, wanted: dict[str, object], cursor: str | None) -> list[dict[str, Any]]:
        answer = self.ask(queries.RUNS, filter=wanted, cursor=cursor, limit=PAGE)["runsOrError"]
        if not isinstance(rows := answer.get("results"), list):
            raise Refusal("Dagster's reply has no list of runs")
        return rows

    def _headers(self) -> dict[str, str]:
        return super()._headers() | ({"Dagster-Cloud-Api-Token": self._token} if self._token else {})
