"""Digests of code."""
