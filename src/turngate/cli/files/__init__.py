"""Holds the commands that check and edit files."""
