"""The span search, over the Runner and Proposer protocols alone. Start at `spans.py`."""
