"""The commands that check and edit files."""
