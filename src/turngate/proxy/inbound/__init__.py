"""The caller's side of the proxy: which request comes in, and what it holds."""
