"""Real dbt 1.11 through each way in, as `python -m bench.dbt` has saved it."""

import gzip
import json
from functools import cache

from tests.builders import ROOT, file

CASES = "good", "failed", "retried", "interrupted"


@cache
def _all_of(way):
    return gzip.decompress((ROOT / f"tests/samples/dbt-ways/{way}.json.gz").read_bytes())


def recorded(way, case):
    return json.loads(_all_of(way))[case]


def artifacts(way, case):
    it = recorded(way, case)
    return file("run_results.json", it["results"]), file("manifest.json", it["manifest"])
