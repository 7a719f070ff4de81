from django.apps import AppConfig


class AnalyticsConfig(AppConfig):
    name = "analytics"

    def ready(self) -> None:
        from analytics.milestones.outlook import prediction_of
        from monitor.predictions import prediction_wanted

        prediction_wanted.connect(prediction_of)
