"""Environments that run in another Python, inside the sandbox."""
