"""The proxy's connections to its upstreams."""
