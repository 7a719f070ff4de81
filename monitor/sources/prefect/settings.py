from monitor.sources.prefect.traits import SYSTEM
from monitor.sources.settings import SettingsForm, help_texts, names_field


class PrefectForm(SettingsForm):
    system, noun, api_paths = SYSTEM, "flow", ("/api",)
    options = {
        "flows": ("--flow", "Prefect: only this flow; * stands for anything; may be repeated"),
        "tags": ("--tag", "only what has this tag; may be repeated"),
    }
    flows = names_field("Flows")
    tags = names_field("Tags", "Only runs with one of these.")

    class Meta:
        help_texts = help_texts("Prefect", "Prefect's server")
