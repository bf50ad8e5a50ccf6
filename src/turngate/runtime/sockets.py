"""Opens a listening socket, and gives the URL at which it is reached."""

import errno
import os
import socket

BACKLOG = 4096


class ListenError(Exception):
    """The address cannot be used. The message says why in one line."""


def bind(host: str, port: int, setting: str = "port") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, UnicodeError, TypeError) as error:
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            flag = setting.replace("_", "-")
            raise ListenError(f"port {port} on {host} is already in use: choose another with --{flag}") from None
        cause = os.strerror(code) if code and code > 0 else "the host is not known"
        raise ListenError(f"cannot listen on {host}:{port}: {cause}") from None


def url_of(listening: socket.socket) -> str:
    """Returns the URL at which this machine reaches the socket."""
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
