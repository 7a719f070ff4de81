"""The forecaster's work, without its thread and its rests."""

from analytics.deliveries.record import catch_up
from analytics.milestones.agenda import Agenda
from analytics.milestones.stored_outlooks import Rank


def refresh_outlooks():
    """One step over all scenarios. Tells whether more is left."""
    catch_up()
    agenda = Agenda()
    agenda.work(Rank)
    return agenda.most_urgent() is not None


def refresh_all_outlooks():
    catch_up()
    agenda = Agenda()
    while agenda.work(Rank) or agenda.most_urgent():
        pass
