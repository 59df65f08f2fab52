"""A run from its settings to its folder, without Prefect."""
