"""Find, by execution, the shortest span of steps that repairs a failed agent run."""
