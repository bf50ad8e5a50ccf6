"""A request's way through the proxy. Start at `Flow.run` in flow.py."""
