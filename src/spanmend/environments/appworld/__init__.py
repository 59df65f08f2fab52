"""AppWorld, behind the bridge. `world.py` and `judge.py` run in its own Python."""
