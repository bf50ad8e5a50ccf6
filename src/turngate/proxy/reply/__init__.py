"""Passes a reply back to the caller."""
