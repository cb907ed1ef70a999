"""Targets, the jitted step, the host loop and presets."""
