"""The text of one scramble or one set of stickers, which `Puzzle.parse` needs."""
