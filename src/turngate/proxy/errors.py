"""Defines the proxy's own errors, other than a rule's rejection."""

import errno
import socket


class ProxyError(Exception):
    """`outcome` is how the request counts in the metrics, unless it has been counted already."""

    def __init__(self, status: int, code: str, text: str, outcome: str = "refused") -> None:
        super().__init__(text)
        self.status, self.code, self.text, self.outcome = status, code, text, outcome

    @property
    def kind(self) -> str:
        """Clients retry a `server_error`, and would not retry a failure of ours that was typed as their own."""
        if self.status == 401:
            return "authentication_error"
        return "server_error" if self.status >= 500 else "invalid_request_error"


def overloaded(setting: str) -> ProxyError:
    return ProxyError(503, "overloaded", f"the proxy is at its {setting} limit. Try again shortly.", "overloaded")


def out_of_descriptors() -> ProxyError:
    text = "the proxy has run out of file descriptors. Try again shortly; its operator can raise `ulimit -n`."
    return ProxyError(503, "overloaded", text, "overloaded")


def signed_for_us() -> ProxyError:
    text = (
        "this request has an AWS signature (SigV4). That covers the host, which here is the proxy's, so AWS would "
        "refuse it. Have the proxy sign with its own credentials (aws_sign = true) or supply a Bedrock API key "
        "(api_key_env). Or send such a key yourself (AWS_BEARER_TOKEN_BEDROCK), which boto3 does only over HTTPS."
    )
    return ProxyError(400, "signed_request", text)


def too_large(limit: int) -> ProxyError:
    return ProxyError(413, "request_too_large", f"the body is over {limit:,} bytes, the proxy's max_body_bytes.")


def stalled() -> ProxyError:
    return ProxyError(408, "request_timeout", "the body stopped arriving for longer than the proxy's client_timeout.")


def lacks_descriptors(error: BaseException) -> bool:
    """Tells whether `error` came of this process having no file descriptor left."""
    if isinstance(error, socket.gaierror) or isinstance(error.__cause__, socket.gaierror):
        try:  # A resolver that cannot open its files says only that the name is unknown.
            socket.socket().close()
        except OSError as probed:
            error = probed
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)
