"""A run's life: open or resume its folder, hand its jobs out to workers, and close it."""
