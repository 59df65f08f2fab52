"""Each flow's settings. Flags, a config file and Prefect's form all fill them, by the same names.

A flow's model in `flows.py` inherits small groups, so users see one flat list. An empty text or 0
means "not set" wherever it can, and None only where 0 has a meaning.
"""
