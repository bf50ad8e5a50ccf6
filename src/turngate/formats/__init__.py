"""Reads the kinds of file that people bring. `files.read` is the entry point, and each reader is a `reader.Form`."""
