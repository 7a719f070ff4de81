from monitor.documents.states import FAILURES
from monitor.lib.refusals import Refusal
from monitor.models import Attempt, Job, Run
from monitor.sources.base import SourceType, Way
from monitor.sources.commands.folding import ReportFolder
from monitor.sources.logs import Log, Logs, find_error, line_with


class Outputs(Logs):
    def are_kept_of(self, run: Run) -> bool:
        return not run.dispatched and Job.objects.filter(run_id=run.id).exists()

    def read(self, attempt: Attempt) -> Log:
        jobs = Job.objects.filter(run_id=attempt.task.run_id, attempt=attempt.source_id)
        if (job := jobs.defer("report", "manifest").first()) is None:
            raise Refusal("this attempt was not reported by its command, so there is no output of it")
        lines = job.output.removesuffix("\n").split("\n") if job.output else []
        if attempt.outcome not in FAILURES:
            return Log.of(lines, None)
        # A dbt node has the output of its whole build, where others may have failed too.
        own = line_with(attempt.message, lines)
        return Log.of(lines, find_error(lines) if own is None and attempt.outcome == "error" else own)


def ways() -> list[Way]:
    return [_way(name) for name in ("dbt", "exec", "ping")]


def _way(name: str) -> Way:
    jobs = Job.objects.filter(way=name).order_by("-started_at")
    run_id = jobs.exclude(run_id=None).values_list("run_id", flat=True).first()
    run = Run.objects.select_related("scenario").filter(id=run_id).first() if run_id else None
    return Way(name, run, jobs.values_list("error", flat=True).first() or "")


COMMANDS = SourceType("commands", "command", service=ReportFolder, logs=Outputs(), ways=ways)
