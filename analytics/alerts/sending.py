"""Sends alerts through Apprise, at least once each. A receiver that is down holds up no other for long."""

import logging
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from analytics.models import Alert, Notification, Receiver
from monitor.dispatch.restored import is_paused
from monitor.documents.values import clean_message
from monitor.lib.backoff import backoff
from monitor.lib.console_url import link
from monitor.lib.refusals import Refusal
from monitor.lib.topics import Topic, publish
from monitor.lib.wording import count, excerpt
from monitor.services.service import Service

TIMEOUT_SECONDS, POLL_SECONDS = 15, 2
CLAIM = timedelta(seconds=2 * TIMEOUT_SECONDS)
FIRST_RETRY, LONGEST_RETRY = 5, 300  # seconds
MOST_SINGLY, MOST_LISTED = 5, 30
TITLE_MARKUP = 30  # characters that Apprise may add
TONES = {"milestone_recovered": "success", "milestone_at_risk": "warning", "run_slower": "warning"}
# A chat would turn a task's "@channel", or a link with a label, into the real thing.
CHAT_MARKUP, VERBATIM = re.compile(r"[@<]|\](?=\()"), ("json", "xml", "form", "mailto")

logger = logging.getLogger(__name__)


class Sender(Service):
    name, first_after, topics, least_rest = "alert sender", POLL_SECONDS, (Topic.ALERTS,), 0.05

    def step(self) -> float:
        return 0 if send_due(self.pause) else POLL_SECONDS


def send_due(alive: Callable[[], None] = lambda: None) -> bool:
    """One message to each receiver that is owed any. Tells whether one was taken."""
    owed = Notification.objects.filter(sent_at=None).values("receiver_id")
    receivers = Receiver.objects.filter(active=True, due_at__lte=timezone.now(), id__in=owed)
    if is_paused():
        return False
    taken = False
    for receiver in receivers.order_by("failures"):
        alive()
        taken |= _claim(receiver) and _serve(receiver)
    return taken


def send(url: str, title: str, body: str, tone: str = "info") -> None:
    found = service(url)
    title, body, form = _rendered(url, found[0], title, body)
    found[0].overflow_mode = "truncate"  # a message that is too long would be refused for ever
    result = found.notify(body, " ".join(title.split()), tone, form, timeout=TIMEOUT_SECONDS)
    if not result:
        said = [it.message for it in result.logs() if it.level in ("WARNING", "ERROR")]
        raise Refusal(clean_message(said[0].replace("., ", ", ") if said else "It did not answer in time."))


def service(url: str) -> Any:
    import apprise  # its plug-ins take a second to load, and memory that most installations can keep

    found = apprise.Apprise(
        asset=apprise.AppriseAsset(
            app_id="Tasker Console", app_desc="Tasker Console", image_url_mask="", image_url_logo=""
        )
    )
    if not found.add(url) or len(found) != 1:
        raise Refusal(
            "This should be one URL that Apprise knows. For a webhook of your own, write json:// or"
            " jsons:// in place of http:// or https://."
        )
    return found


def _rendered(url: str, plugin: Any, title: str, body: str) -> tuple[str, str, str]:
    if not url.lower().startswith(VERBATIM):
        title, body = (CHAT_MARKUP.sub("\\g<0>\N{ZERO WIDTH SPACE}", it) for it in (title, body))
    return (
        (title, _as_markdown(body), "markdown")
        if plugin.notify_format == "markdown"
        else (title, body, "text")
    )


def _as_markdown(text: str) -> str:
    """For Teams, which takes nothing else. Left to Apprise, our links would be escaped with the rest."""
    from apprise.conversion import text_to_markdown

    own_link = re.compile(rf"{re.escape(link('/'))}[\w/?&=%.+-]*")
    return "\n\n".join(
        f"[Open it]({it})" if own_link.fullmatch(it) else text_to_markdown(it)  # type: ignore[no-untyped-call]
        for it in filter(None, text.splitlines())
    )


def _claim(receiver: Receiver) -> bool:
    """After a crash the claim runs out, and another process sends."""
    unchanged = Receiver.objects.filter(id=receiver.id, due_at=receiver.due_at)
    return bool(unchanged.update(due_at=timezone.now() + CLAIM))


def _serve(receiver: Receiver) -> bool:
    unsent = list(receiver.notifications.filter(sent_at=None).select_related("alert").order_by("id"))
    batch = unsent if len(unsent) > MOST_SINGLY else unsent[:1]
    row = Receiver.objects.filter(id=receiver.id)
    try:
        if batch:
            send(receiver.url, *_fitting(receiver.url, [it.alert for it in batch]))
    except Refusal as refusal:
        logger.warning("The receiver %s did not take an alert: %s", receiver, refusal)
        wait = timedelta(seconds=backoff(receiver.failures + 1, FIRST_RETRY, LONGEST_RETRY))
        row.update(failures=receiver.failures + 1, error=str(refusal), due_at=timezone.now() + wait)
        publish(Topic.ALERTS)
        return False
    with transaction.atomic():
        now = timezone.now()
        Notification.objects.filter(id__in=[it.id for it in batch]).update(sent_at=now)
        row.update(failures=0, error="", sent_at=now, due_at=now)
        publish(Topic.ALERTS)
    return True


def _fitting(url: str, alerts: list[Alert]) -> tuple[str, str, str]:
    """The fullest wording that the service takes. Many count the title in, and its markup too."""
    from apprise.conversion import convert_between

    plugin = service(url)[0]
    for title, body in _wordings(alerts):
        *texts, form = _rendered(url, plugin, title, body)
        size = len(convert_between(form, plugin.resolve_format(form), "\n".join(texts)))  # type: ignore[no-untyped-call]
        if size + TITLE_MARKUP <= plugin.body_maxlen:
            break
    return title, body, TONES.get(alerts[0].kind, "failure") if len(alerts) == 1 else "failure"


def _wordings(alerts: list[Alert]) -> Iterator[tuple[str, str]]:
    """Ever shorter. Each keeps its link, and a flood comes as one list that says what it leaves out."""
    if len(alerts) == 1:
        for longest in None, 1500, 700, 300, 100, 0:
            yield excerpt(alerts[0].title, 80 if longest == 0 else 249), _body(alerts[0], longest)
        return
    title, head = count(len(alerts), "alert"), f"The list of all:\n{link('/alerts/')}"
    in_full = [f"{it.title}. {_body(it)}" for it in alerts[:MOST_LISTED]]
    titles = [f"{it.title}." for it in alerts[:MOST_LISTED]]
    for lines in in_full, *(titles[:most] for most in range(len(titles), -1, -1)):
        rest = [f"And {len(alerts) - len(lines):,} more."] if 0 < len(lines) < len(alerts) else []
        yield title, "\n\n".join([head, *lines, *rest])


def _body(alert: Alert, longest: int | None = None) -> str:
    said = [alert.cause if longest is None else excerpt(alert.cause, longest)] if longest != 0 else []
    said += ["This has ended since."] if alert.ended_at and alert.ended_at > alert.raised_at else []
    said += [f"{alert.acknowledged_by} has it."] if alert.acknowledged_by else []
    return f"{' '.join(said)}\n{link(alert.page)}".lstrip()
