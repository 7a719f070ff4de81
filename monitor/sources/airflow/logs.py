"""A try's log, and its real error. An operator that runs a command says only that the command failed."""

import re
from contextlib import closing
from typing import NamedTuple

from pydantic import ValidationError

from monitor.documents.mapped import instance_of
from monitor.documents.states import FAILURES
from monitor.lib.refusals import Refusal
from monitor.models import Attempt
from monitor.sources.airflow import replies, version_2
from monitor.sources.airflow.client import Client, api
from monitor.sources.airflow.naming import BY_REST
from monitor.sources.http import Forbidden, NotFound
from monitor.sources.logs import Log, error_text, find_error
from monitor.sources.mirroring import PAGE_SECONDS, MirroredLogs, client_for_logs

ONLY_A_STATUS = re.compile(
    r"non-zero exit|exit (code|status)\W+\d|return(ed a| code)\W+(failure|\d)|container failed|StatusCode"
    r"|Bash command failed|SSH operator error|Cannot execute: ",
    re.IGNORECASE,
)
OUTPUT_LOGGER = re.compile(r"^task\.std(out|err)$|^airflow\.task\.(hooks|operators)\.|pod_manager")
OUTPUT_FILES = ("subprocess.py", "logging_mixin.py", "pod_manager.py", "ssh.py", "docker.py")
FAILED = "Task failed with exception"


class Reading(NamedTuple):
    lines: list[str]
    error_at: int | None
    message: str | None
    is_cut: bool


class AirflowLogs(MirroredLogs):
    system = BY_REST

    def read(self, attempt: Attempt) -> Log:
        run, (task, index) = attempt.task.run, instance_of(attempt.task.named_task.name)
        which = run.scenario.name, run.key, task, index, attempt.source_id or str(attempt.number)
        with closing(client_for_logs(Client, run)) as client:
            try:
                found = read_log(client, *which, PAGE_SECONDS)
            except Forbidden:
                raise Refusal(f"Airflow does not let the user of {client.prefix}_* read task logs") from None
            except NotFound:
                raise Refusal("Airflow has no log of this try; it may have been cleaned up") from None
        return Log.of(found.lines, found.error_at if attempt.outcome in FAILURES else None, found.is_cut)


def read_log(
    client: Client, dag: str, run: str, task: str, index: int, number: object, seconds: float
) -> Reading:
    path = api("dags", dag, "dagRuns", run, "taskInstances", task, "logs", number)
    data, is_cut = client.tail(path, seconds, map_index=index, full_content="true")
    lines, output, raised, raised_at = list[str](), list[tuple[int, str]](), None, None
    entries = (
        version_2.log_entries(data.decode(errors="replace"))
        if client.is_version_2
        else _entries(data, is_cut)
    )
    for entry in entries:
        if entry.event.startswith(("::group::", "::endgroup::")):
            continue
        prefix = f"{(entry.timestamp or '')[11:19]} " * bool(entry.timestamp)
        prefix += f"{entry.level.upper()} " if entry.level and entry.level not in ("info", "debug") else ""
        for text in entry.event.split("\n"):
            output += [(len(lines), text)] * (_is_output(entry) and not raised)
            lines.append(prefix + text)
        for it in reversed(entry.error_detail or ()):
            lines += [f'  File "{at.filename}", line {at.lineno}, in {at.name}' for at in it.frames]
            if entry.event.startswith(FAILED):
                raised, raised_at = f"{it.exc_type}: {it.exc_value}".removesuffix(": "), len(lines)
            lines += f"{it.exc_type}: {it.exc_value}".split("\n")
    return Reading(lines, *_error(raised, raised_at, output), is_cut)


def _is_output(entry: replies.LogLine) -> bool:
    """Airflow 2 and 3.1 do not name the logger."""
    return bool(OUTPUT_LOGGER.search(entry.logger or "")) or entry.filename in OUTPUT_FILES


def _error(
    raised: str | None, raised_at: int | None, output: list[tuple[int, str]]
) -> tuple[int | None, str | None]:
    """Without an exception, the log is not complete, or the task was killed or marked from outside."""
    if not raised or not ONLY_A_STATUS.search(raised):
        return raised_at, raised
    began = max((at for at, (_, text) in enumerate(output) if text == "Output:"), default=-1) + 1
    texts = [text for _, text in output[began:] if not text.startswith("Command exited with return code")]
    if (found := find_error(texts)) is None:
        return raised_at, raised
    return output[began + found][0], f"{error_text(texts, found)}\n({raised.partition(': ')[2][:300]})"


def _entries(data: bytes, is_cut: bool) -> list[replies.LogLine]:
    """One a line, as we ask for, or else all in one."""
    entries: list[replies.LogLine | str] = []
    for line in filter(bytes.strip, data.split(b"\n")[is_cut:]):
        try:
            whole = replies.Log.model_validate_json(line) if line.startswith(b'{"content"') else None
            entries += whole.content if whole else [replies.LogLine.model_validate_json(line)]
        except ValidationError:
            entries.append(line.decode(errors="replace"))
    return [replies.LogLine(event=it) if isinstance(it, str) else it for it in entries]
