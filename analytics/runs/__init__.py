"""Which runs an analysis is about, and which earlier runs it is compared with."""
