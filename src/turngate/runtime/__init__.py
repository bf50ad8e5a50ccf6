"""What any of our servers runs on: sockets, listeners, the event loop, signals and worker processes."""
