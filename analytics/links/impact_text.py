"""How an impact reads in an alert, and on the command line."""

from collections.abc import Callable
from datetime import datetime

from analytics.links.impact import Hit, Impact
from monitor.lib.wording import count, listing, plain

Clock = Callable[[datetime], str]


def hit_text(hit: Hit, has_failed: bool, clock: Clock) -> str:
    owners = f" ({plain(listing(hit.scenario.owners))})" if hit.scenario.owners else ""
    if hit.delivery is None:
        return f"{hit.run}{owners}" if hit.run else f"{hit.scenario}{owners}, which has yet to start"
    text = f"“{hit.delivery.milestone}” of {hit.scenario}{owners}, due {clock(hit.delivery.deadline)}"
    if hit.fix_by is None:
        return text
    if (hit.left or 0) < 0:
        return f"{text}: at the usual pace, it has been too late since {clock(hit.fix_by)}"
    return f"{text}: {'run this again' if has_failed else 'this has to end'} by {clock(hit.fix_by)}"


def unexamined_text(impact: Impact) -> str:
    more = count(impact.unexamined, "more scenario")
    return f"There was no time to look at {more} below it; the map shows them." if impact.unexamined else ""
