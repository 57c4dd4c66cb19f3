"""How far a team journal's clock is ahead of this machine's, so that all machines agree."""

seconds = 0.0


def observe(sent: float, theirs: float, received: float) -> None:
    """Moves only as far as a reading proves, so the network's jitter never turns the clock back."""
    global seconds
    seconds = min(max(seconds, theirs - received), theirs - sent)
