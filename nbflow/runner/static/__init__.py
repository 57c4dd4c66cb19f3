"""Checks and plans a notebook from its source alone. Nothing of it is executed or imported."""
