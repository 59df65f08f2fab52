"""The tools and graders of Sierra's tau2 benchmark."""
