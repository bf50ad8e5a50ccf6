"""WebSockets, relayed or checked."""
