"""Provetrail records: signed event logs. Nothing here knows what the events mean to spanmend."""
