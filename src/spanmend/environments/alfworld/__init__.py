"""ALFWorld's text games, on TextWorld's own engine."""
