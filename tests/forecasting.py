"""The forecaster's work, without its thread and its rests."""

from math import inf

from analytics.deliveries.record import catch_up
from analytics.milestones.agenda import Agenda
from analytics.milestones.stored_outlooks import Rank, refresh
from monitor.models import Scenario


def refresh_outlooks():
    """One step over all scenarios. Tells whether more is left."""
    catch_up()
    agenda = Agenda()
    agenda.work(Rank)
    return agenda.most_urgent() is not None


def refresh_all_outlooks():
    """Each once, however many fall due again meanwhile."""
    catch_up()
    refresh(list(Scenario.objects.values_list("id", flat=True)), Rank, inf)
