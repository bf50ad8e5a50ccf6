"""Runs the engine's work on the event loop, or for a large body in a process pool."""
