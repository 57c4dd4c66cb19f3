"""The effect lifecycle and the run's context."""
