"""Imports files through the sources' readers, compares them with what is stored, and removes runs."""
