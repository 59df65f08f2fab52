"""Execute a sealed run's cases again, under that run's terms and with new grants."""
