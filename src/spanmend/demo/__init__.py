"""Example runs, written for the demo. Their outputs were recorded by really running them."""

from pathlib import Path


def demo_cases() -> list[str]:
    return sorted(map(str, Path(__file__).with_name("cases").glob("*.yaml")))
