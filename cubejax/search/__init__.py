"""Searches, with the hashing and the goal table that they share."""
