"""A coding agent's session in the user's own repository, made into a case."""
