"""Fingerprints, stores and restores code and values."""
