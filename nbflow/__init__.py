"""Durable Jupyter notebooks."""
