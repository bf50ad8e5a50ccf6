"""The commands that read what the proxy has recorded."""
