"""Holds what all our servers run on: sockets, listeners, the event loop, signals and worker processes."""
