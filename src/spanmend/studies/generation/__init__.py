"""Seeded tasks for the controlled environments, and an agent that fails them."""
