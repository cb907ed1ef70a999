"""Scores, plots and test sets."""
