"""What a person can do to runs."""
