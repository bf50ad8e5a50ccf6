"""Bytes to JSON values and back, compressed or not."""
