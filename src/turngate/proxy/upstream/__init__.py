"""Holds the proxy's connections to its upstreams."""
