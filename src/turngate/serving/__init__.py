"""How the proxy, the admin page and the strict provider each sit on uvicorn: sockets, connections and access."""
