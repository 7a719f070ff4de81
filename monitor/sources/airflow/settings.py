from monitor.sources.settings import SettingsForm, help_texts, names_field


class AirflowForm(SettingsForm):
    system, api_paths, needs_credentials = "airflow", ("/api/v2", "/api/v1"), True
    noun = "DAG"
    options = {
        "dags": ("--dag", "Airflow: only this DAG; * stands for anything; may be repeated"),
        "tags": ("--tag", "only what has this tag; may be repeated"),
    }
    dags = names_field("DAGs")
    tags = names_field("Tags", "Only DAGs with one of these.")

    class Meta:
        help_texts = help_texts("Airflow", "Airflow's API server, or of its webserver in Airflow 2")
