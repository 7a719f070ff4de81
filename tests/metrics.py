from prometheus_client.parser import text_string_to_metric_families


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics", headers={"Accept": "text/plain"}).text)
    samples = [it for family in families for it in family.samples]
    found = {(it.name.removeprefix("tasker_"), *it.labels.values()): it.value for it in samples}
    assert len(found) == len(samples)
    return found
