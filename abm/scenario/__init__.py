"""A scenario, how one is found and built from its settings, and the checks on it."""
