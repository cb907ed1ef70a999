"""Solving to any goal, with any moves, at any cost. It trains models, so it is above both."""
