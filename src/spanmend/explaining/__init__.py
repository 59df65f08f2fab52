"""Explain a failed run: which steps broke which tests, and a least set of causes."""
