"""Drives a notebook to its next stop."""
