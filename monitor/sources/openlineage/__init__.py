"""OpenLineage: an event is boiled down to a fact, and a run is a function of its facts."""
