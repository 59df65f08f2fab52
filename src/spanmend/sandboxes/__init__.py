"""Confined machines for shell commands."""
