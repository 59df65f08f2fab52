"""Keep a prefix and let a policy go on from it, or restart."""
