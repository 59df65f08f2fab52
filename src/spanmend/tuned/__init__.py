"""A model that answers a failed run with a span and its replacement. Only `weights` needs torch."""
