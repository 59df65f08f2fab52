"""Compare a replay with its recording."""
