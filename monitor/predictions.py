"""How the Monitor gets a run's prediction from `analytics`, which it does not import."""

from typing import Any

from django.dispatch import Signal

from monitor.analysis.prediction import Prediction
from monitor.models import Run
from monitor.states import ACTIVE_RUN_STATES

prediction_wanted = Signal()


def prediction_for(run: Run) -> Prediction | None:
    if run.state not in ACTIVE_RUN_STATES or run.stale:
        return None
    answers: list[tuple[object, Any]] = list(prediction_wanted.send(Run, run=run))
    return next((answer for _, answer in answers if answer), None)
