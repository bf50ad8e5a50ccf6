"""Starts the proxy: everything that can fail at start-up, then one worker or a supervised group of them."""
