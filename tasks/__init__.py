"""Prefect tasks. Each file wraps the stage of its name, and `plain.py` needs no Prefect."""
