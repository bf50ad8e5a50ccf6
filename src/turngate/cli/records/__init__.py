"""Holds the commands that read what the proxy has recorded."""
