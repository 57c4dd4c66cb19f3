"""The run's files: its private copy, and their way to the real folder."""
