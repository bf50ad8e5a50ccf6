"""Carries the edits of a Chat transcript back into the framework messages that it was made from."""
