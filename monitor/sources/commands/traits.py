from monitor.analysis.traits import Traits

SOURCE_SYSTEM = "command"
TRAITS = {
    SOURCE_SYSTEM: Traits(
        "its command", knows_retry_limits=False, how_to_get_a_graph="`--after` on each step"
    )
}
