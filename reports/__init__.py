"""Jinja templates and their rendering."""
