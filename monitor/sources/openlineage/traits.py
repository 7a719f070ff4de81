from monitor.analysis.traits import Traits

SOURCE_SYSTEM = "openlineage"
TRAITS = {SOURCE_SYSTEM: Traits(knows_retry_limits=False)}
