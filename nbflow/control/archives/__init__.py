"""A run with all that it needs, as one file that another journal can take in."""
