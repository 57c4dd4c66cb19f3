"""Events, the fold and the decisions. No I/O; time is an argument."""
