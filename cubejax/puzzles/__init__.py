"""A puzzle as data: states, moves, walks and symmetries."""
