"""Parses what people paste. Nothing in it is run, and no file that it names is opened."""
