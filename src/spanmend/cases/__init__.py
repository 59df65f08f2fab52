"""What a recorded run is: actions, steps, a check and an environment."""
