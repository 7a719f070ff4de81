from analytics.models.alerts import Alert, Horizon, Notification, Receiver, Silence
from analytics.models.deliveries import CountedRun, Delivery, ExpectedRun, Note, Tracking
from analytics.models.resources import Sample, Series, StoredCounter
from analytics.models.results import StoredAdvice, StoredDigest, StoredOutlook, StoredTrial

__all__ = [
    "Alert",
    "CountedRun",
    "Delivery",
    "ExpectedRun",
    "Horizon",
    "Note",
    "Notification",
    "Receiver",
    "Sample",
    "Series",
    "Silence",
    "StoredAdvice",
    "StoredCounter",
    "StoredDigest",
    "StoredOutlook",
    "StoredTrial",
    "Tracking",
]
