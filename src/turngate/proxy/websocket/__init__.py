"""Relays or checks WebSockets."""
