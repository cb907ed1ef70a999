"""Flax networks and encodings."""
