"""Holds a run against another, or against its reference."""
