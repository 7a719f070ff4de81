from analytics.models.alerts import Alert, Delivery, Horizon, Receiver, Silence
from analytics.models.resources import Sample, Series, StoredCounter
from analytics.models.results import StoredAdvice, StoredOutlook, StoredTrial

__all__ = [
    "Alert",
    "Delivery",
    "Horizon",
    "Receiver",
    "Sample",
    "Series",
    "Silence",
    "StoredAdvice",
    "StoredCounter",
    "StoredOutlook",
    "StoredTrial",
]
