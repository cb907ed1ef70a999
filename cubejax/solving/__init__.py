"""From cubes and options to replayed answers."""
