"""Secrets are swapped for placeholders everywhere but inside the environment."""
