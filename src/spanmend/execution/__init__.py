"""Open a case, replay and compare its steps, and run attempts on it. Start at `runner.py`."""
