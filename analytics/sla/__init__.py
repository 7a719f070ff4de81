"""What is said of the record: why a deadline was missed, how a period went, and which deadline to set."""
