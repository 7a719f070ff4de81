"""A dbt invocation from the events of `dbt-ol`, as the same run that its artifacts would give."""

import re
from collections import defaultdict
from dataclasses import replace

from monitor.documents.levels import levels
from monitor.documents.schema import Container, RunDocument
from monitor.sources.context import Context, Options, Reading
from monitor.sources.dbt.artifacts import Manifest, Meta, Node, NodeConfig, Result, RunResults
from monitor.sources.dbt.destination import destination
from monitor.sources.dbt.document import whole_reading_of
from monitor.sources.dbt.graph import Graph, kind
from monitor.sources.dbt.invocation import PENDING, RUNNING, Invocation, has_failed, itself, result_of
from monitor.sources.dbt.naming import full_scenario_name
from monitor.sources.dbt.traits import BY_EVENTS
from monitor.sources.openlineage.attempts import NO_ENDING, attempt_of
from monitor.sources.openlineage.dbt_facts import DbtFact
from monitor.sources.openlineage.facts import Group, Heard
from monitor.sources.stored import StoredRuns

EXPECTED_KINDS = ("model", "seed", "snapshot", "test")
CUT_OFF = re.compile(r"cancel|terminating connection|server closed the connection|interrupt", re.IGNORECASE)
PARTIAL = "dbt reports a partial success: some of its batches failed."
UNEXPLAINED = (
    "dbt failed, and no node did. It may have been interrupted, or a hook or its parsing may have failed."
)
UNTIMED = (
    "Plain `dbt-ol` sends no seeds, and no times for tests. Run it with --consume-structured-logs for those."
)
BROKEN = "Its events leave out the ephemeral models, so edges are missing and the path may be wrong."


def is_of_dbt(group: Group, members: list[Heard], heard: list[Heard]) -> bool:
    own = (it for it in heard if it.run_id == group.key)
    return any(it.fact.dbt and it.fact.dbt.node for it in members) or any(
        it.fact.is_an_invocation for it in own
    )


def reading_of_dbt(
    group: Group, members: list[Heard], heard: list[Heard], inside: Container | None, options: Options
) -> Reading:
    events = _Events([it for it in heard if it.run_id == group.key], members)
    results = events.results(group)
    is_named = group.scenario != results.project
    options = replace(options, namespace=group.namespace, scenario=group.scenario if is_named else None)
    context = Context(options, StoredRuns())
    scenario = options.scenario or full_scenario_name(group.scenario, results)
    before = group.namespace, scenario, results.started_at, results.invocation_id
    last = context.stored.run_before(*before, state="finished") or context.stored.run_before(*before)
    invocation = events.invocation(results, last, inside)
    return whole_reading_of(invocation, destination(invocation, context), context, group)


class _Events:
    def __init__(self, own: list[Heard], members: list[Heard]) -> None:
        self._job, self._heard = attempt_of("", own), [*own, *members]
        self._facts = [it.fact.dbt for it in self._heard if it.fact.dbt]
        self._nodes, self._checked = defaultdict[str, list[Heard]](list), list[Heard]()
        for it in sorted(members, key=lambda it: (it.first_at, it.data)):
            if (fact := it.fact.dbt) and fact.node:
                (self._nodes[fact.node] if fact.checks is None else self._checked).append(it)
        self._writers: dict[str, str] = {}  # the node of each table
        self._outcome = self._job.get("outcome")
        self._is_plain = any(it.command for it in self._facts)

    def results(self, group: Group) -> RunResults:
        found = [self._result(name, its) for name, its in self._nodes.items() if not _fact(its).ephemeral]
        # The artifacts' run also begins after the parsing.
        start = min((it.start for it in found if it.start), default=min(it.first_at for it in self._heard))
        end = self._job.get("finished_at") or max(it.last_at for it in self._heard)
        args = {
            "which": max(it.command for it in self._facts) or "build",
            "full_refresh": any(it.full_refresh for it in self._facts),
        }
        invocation_id = max(it.invocation for it in self._facts) or group.key
        project = max(it.project for it in self._facts) or group.scenario
        return RunResults.of(invocation_id, start, end, results=found, args=args, project=project)

    def invocation(
        self, results: RunResults, last: RunDocument | None, inside: Container | None
    ) -> Invocation:
        usual = _graph_of(last)
        graph, is_broken = self._graph(usual)
        results.results += self._checks(results, graph, usual)
        expected = _still_to_come(graph, usual)
        unreported = self._add_the_rest(results, graph, expected)
        nodes = {name: _node(its) for name, its in self._nodes.items()}
        manifest = Manifest(
            nodes=dict.fromkeys(graph, Node()) | nodes,
            parent_map={it: sorted(of) for it, of in graph.items()},
        )
        caveat = " ".join([UNTIMED] * (self._is_plain and bool(self._checked)) + [BROKEN] * is_broken)
        # Only a node that has started names its owner.
        owners = last.get("owners", []) if last and self._outcome != "finished" else []
        is_running = self._outcome is None
        return Invocation(results, manifest, unreported, False, is_running, BY_EVENTS, caveat, inside, owners)

    def _result(self, name: str, heard: list[Heard]) -> Result:
        attempt, types = attempt_of(name, heard), {it.fact.type: it for it in heard}
        start, end, message = attempt.get("started_at"), attempt.get("finished_at"), attempt.get("message")
        if "OTHER" in types:  # dbt-ol knows no word for a partial success, or for a node that does nothing
            is_partial = kind(name) == "model" and self._outcome != "finished"
            status, message = ("partial success", message or PARTIAL) if is_partial else ("no-op", None)
            return result_of(name, status, start, types["OTHER"].last_at, message)
        if "FAIL" in types or "COMPLETE" in types:
            status = (
                "error"
                if "FAIL" in types
                else "warn"
                if any(_fact([it]).warns for it in heard)
                else "success"
            )
            return result_of(name, status, start, end, message)
        if "ABORT" in types:
            return Result(unique_id=name, status="skipped")
        if self._outcome is None:
            return result_of(name, RUNNING, start, None)
        return result_of(name, "warn" if self._outcome == "finished" else "cancelled", start, None, NO_ENDING)

    def _graph(self, usual: Graph) -> tuple[Graph, bool]:
        """A node comes after those whose tables it reads. Also tells whether edges must be missing."""
        graph, writers, is_broken = Graph(), self._writers, False
        for name, heard in self._nodes.items():  # in order of start, so there is never a cycle
            graph[name] = {writers[table] for it in heard for table in it.fact.inputs if table in writers}
            writers |= {table: name for it in heard for table in it.fact.outputs}
            if self._is_plain and any(_fact([it]).reads_ephemeral for it in heard):
                graph[name] |= usual.get(name, set()) & graph.keys()
                is_broken |= name not in usual
        return graph, is_broken

    def _checks(self, results: RunResults, graph: Graph, usual: Graph) -> list[Result]:
        """The tests that plain `dbt-ol` tells of only by their verdicts. It calls a skipped one failed."""
        ids = {it.rpartition(".")[0]: it for it in usual if kind(it) == "test" and it.count(".") > 2}
        statuses = {}
        for it in self._checked:
            for check in _fact([it]).checks or ():
                name = check.node if check.node in usual else ids.get(check.node, check.node)
                statuses[name] = check.status
                tested = {self._writers[table] for table in it.fact.inputs if table in self._writers}
                graph[name] = graph.get(name, set()) | tested | (usual.get(name, set()) & self._nodes.keys())
        has_a_cause = any(map(has_failed, results.results)) or "fail" in statuses.values()
        unknown = "skipped" if has_a_cause else "error"
        return [
            Result(unique_id=name, status=unknown if it == "unknown" else it) for name, it in statuses.items()
        ]

    def _add_the_rest(self, results: RunResults, graph: Graph, expected: Graph) -> list[str]:
        """Events tell of no node before it starts, so we expect the last run's. Gives those cut off."""
        graph |= expected
        if self._outcome and expected and not any(it.status == "skipped" for it in results.results):
            # dbt skips what comes after a failure, unless it is stopping and has cancelled that node.
            for it in results.results:
                it.status = "cancelled" if has_failed(it) and CUT_OFF.search(str(it.message)) else it.status
        if self._outcome is None:
            results.results += [Result(unique_id=it, status=PENDING) for it in expected]
        elif any(map(has_failed, results.results)):
            results.args["fail_fast"] = True  # so all that it skipped counts as held up
            stopped = _below_failures(results, graph) & expected.keys()
            results.results += [Result(unique_id=it, status="skipped") for it in sorted(stopped)]
        elif self._outcome != "finished":
            if self._nodes and (expected or any(it.status == "cancelled" for it in results.results)):
                return sorted(expected)
            end = results.metadata.generated_at
            start = max((it.end for it in results.results if it.end), default=results.started_at)
            status = "cancelled" if self._outcome == "cancelled" else "error"
            results.results.append(result_of(itself(results), status, start, end, UNEXPLAINED))
        return []


def _fact(heard: list[Heard]) -> DbtFact:
    assert heard[0].fact.dbt
    return heard[0].fact.dbt


def _node(heard: list[Heard]) -> Node:
    facts = [_fact([it]) for it in heard]
    config = NodeConfig(group=max(it.group for it in facts) or None)
    owners = [name for it in facts for name in it.owners]
    return Node(original_file_path=facts[0].path, config=config, meta=Meta(owner=owners))


def _graph_of(run: RunDocument | None) -> Graph:
    """Without the edges from tests, which follow from the rest."""
    tasks = {
        it["name"]: it["after"] for it in (run["tasks"] if run else ()) if kind(it["name"]) in EXPECTED_KINDS
    }
    return {name: {it for it in after if it in tasks and kind(it) != "test"} for name, after in tasks.items()}


def _still_to_come(graph: Graph, usual: Graph) -> Graph:
    """If a node has started without its usual parent, that and the roots beside it were not selected."""
    passed = set(graph)
    for name in reversed(levels(usual)):
        passed |= usual[name] if name in passed else set()
    left_out, expected = {it for it in passed - graph.keys() if kind(it) != "seed"}, Graph()
    for name in levels(usual):
        parents = {it for it in usual[name] if it in graph or it in expected}
        if name not in passed and (parents or not left_out):
            expected[name] = parents
    return expected


def _below_failures(results: RunResults, graph: Graph) -> set[str]:
    failed = {it.unique_id for it in results.results if has_failed(it)}
    stopped = failed.union(*(graph.get(it, set()) for it in failed if kind(it) == "test"))
    for name in levels(graph):
        if not stopped.isdisjoint(graph[name]):
            stopped.add(name)
    return stopped
