"""Text, files and pictures, to and from states and moves."""
