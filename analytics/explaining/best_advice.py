"""The one piece of advice that ends a diagnosis, or a late milestone's card."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from analytics.advice.adviser import advice_at_hand, advice_for
from analytics.advice.report import Advice, Report
from analytics.advice.search import Try
from analytics.explaining.explanation import Explanation
from analytics.milestones.card import Card, roughly
from analytics.whatif.parsing import Goal, goal_of
from monitor.lib.refusals import Refusal
from monitor.lib.wording import duration
from monitor.models import Run
from monitor.store.read import cached_run

LATE = ("late", "at_risk", "missed")
MOST_WAITED_FOR, MOST_UNASKED = 5000, 20_000  # tasks; a larger run's advice has to be asked for

CardKey = tuple[int, str, datetime | None]
ForCards = dict[CardKey, Advice]


def advised(explanation: Explanation, wait: bool = False, attempt: Try | None = None) -> Explanation:
    """Its guess at what to tune gives way to what the simulator has tried."""
    row = explanation.stored.row
    is_blocked = explanation.across and (explanation.across.blocker or explanation.across.is_overdue)
    if explanation.at or not _is_advisable(row) or row.state == "cancelled" or is_blocked:
        return explanation
    (report,) = _reports([(row, Goal())], wait, attempt)
    advice = report.advice if report and not report.is_rough else []
    if row.state == "error":  # tuning is beside the point until that is fixed
        failed = {name for name, task in explanation.run.tasks.items() if task.state == "error"}
        advice = [it for it in advice if it.lever == "exclusive" and failed & {it.subject, it.value}]
    if not advice:
        return explanation
    kept = [it for it in explanation.diagnosis if it is not explanation.guidance]
    return replace(explanation, diagnosis=[*kept, advice[0].sentence], advice=advice[0])


def key_of(row: Run, card: Card) -> CardKey:
    return row.id, card.name, card.deadline


def for_cards(cards: Iterable[tuple[Run, Card]], wait: bool = False, attempt: Try | None = None) -> ForCards:
    """The card of a run that has not come is shown with an earlier run, whose advice is not its own."""
    late = [
        (row, it)
        for row, it in cards
        if it.status in LATE
        and _is_advisable(row)
        and not (it.expected_at or it.cause.startswith(("overdue", "absent")))
    ]
    reports = _reports([(row, Goal("milestone", it.name)) for row, it in late], wait, attempt)
    return {
        key_of(row, card): _for_card(report.advice, card)
        for (row, card), report in zip(late, reports, strict=True)
        if report and report.advice and not report.is_rough
    }


def _for_card(advice: list[Advice], card: Card) -> Advice:
    """The first that is enough for its deadline, or else the first."""
    if not (card.is_late and card.deadline and card.estimated_finish):
        return advice[0]
    late = (card.estimated_finish - card.deadline).total_seconds()
    best = next((it for it in advice if it.saves >= late), advice[0])
    margin = duration(abs(best.saves - late)) if card.reached else f"about {roughly(abs(best.saves - late))}"
    if late <= best.saves < ((card.latest or card.estimated_finish) - card.deadline).total_seconds():
        outcome = "It might then just meet its deadline."
    elif best.saves >= late:
        outcome = (
            f"It would {'have met' if card.reached else 'then meet'} its deadline, with {margin} to spare."
        )
    else:
        outcome = f"It would still {'have been' if card.reached else 'be'} {margin} late."
    return replace(best, outcome=outcome)


def _is_advisable(row: Run) -> bool:
    return row.dependencies_known and not row.stale and 0 < row.task_count <= MOST_UNASKED


def _reports(wanted: list[tuple[Run, Goal]], wait: bool, attempt: Try | None) -> list[Report | None]:
    if not wait or any(row.task_count > MOST_WAITED_FOR for row, _ in wanted):
        return [it.report for it in advice_at_hand(wanted)]
    return [_report(row, goal, attempt) for row, goal in wanted]


def _report(row: Run, asked: Goal, attempt: Try | None) -> Report | None:
    try:
        goal = goal_of(row, cached_run(row).snapshot(), milestone=asked.name)
    except Refusal:  # it is owed, but the run has none of its tasks
        return None
    return advice_for(row, goal, attempt, lenient=True)
