from analytics.models.alerts import Alert, Delivery, Horizon, Receiver, Silence
from analytics.models.resources import Sample, Series, Tally
from analytics.models.worked_out import StoredAdvice, StoredOutlook, StoredTrial

__all__ = [
    "Alert",
    "Delivery",
    "Horizon",
    "Receiver",
    "Sample",
    "Series",
    "Silence",
    "StoredAdvice",
    "StoredOutlook",
    "StoredTrial",
    "Tally",
]
