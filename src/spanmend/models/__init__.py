"""Requests to an OpenAI-compatible endpoint."""
