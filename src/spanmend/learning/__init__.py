"""From sealed repairs to training data, to an adapter, to its measured recovery."""
