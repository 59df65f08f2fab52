"""Python's garbage collector, as the processes that spanmend starts itself have it."""

import gc


def collect_rarely() -> None:
    """Libraries and databases make millions of objects that stay. By default, looking through
    those again and again takes longer than making them."""
    gc.set_threshold(100_000)
