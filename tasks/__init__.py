"""Prefect tasks: thin wrappers of the engine's stages."""
