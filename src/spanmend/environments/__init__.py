"""Where actions run and end states are judged."""
