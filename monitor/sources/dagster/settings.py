from monitor.sources.dagster.traits import SYSTEM
from monitor.sources.settings import SettingsForm, help_texts, names_field


class DagsterForm(SettingsForm):
    system, noun, api_paths = SYSTEM, "job", ("/graphql",)
    options = {
        "jobs": ("--job", "Dagster: only this job; * stands for anything; may be repeated"),
        "tags": ("--tag", "only what has this tag; may be repeated"),
    }
    jobs = names_field("Jobs")
    tags = names_field("Tags", "Only runs with one of these, written as a key or as key=value.")

    class Meta:
        help_texts = help_texts("Dagster", "Dagster's webserver")
