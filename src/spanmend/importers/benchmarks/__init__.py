"""Benchmarks: the results that they write, and the tasks that supply a check and a reference."""
