"""Converts between bytes, which may be compressed, and JSON values."""
