"""A request's way through the proxy: target, body, decision, upstream, relay."""
