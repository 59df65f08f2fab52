"""One typed function for each task. It takes the open case and frozen values, and returns one."""
