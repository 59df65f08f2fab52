"""Explain a run of tool calls or other whole actions: which call, and which argument."""
