from monitor.analysis.traits import Traits

TRAITS = {"csv": Traits()}
