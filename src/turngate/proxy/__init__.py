"""Takes a request through the proxy. Start reading at `Flow.run` in flow.py."""
