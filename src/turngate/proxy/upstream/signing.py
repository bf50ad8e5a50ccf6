"""Signs requests for Bedrock by SigV4, with the proxy's own AWS credentials. botocore finds them and signs."""

import asyncio
import re

from turngate.proxy.errors import ProxyError
from turngate.runtime.asgi import Headers
from turngate.settings import SettingsError

# This also matches a FIPS or a VPC endpoint, as in vpce-0a1b.bedrock-runtime.us-east-1.vpce.amazonaws.com.
_BEDROCK_HOST = re.compile(r"(?:^|\.)(bedrock[a-z-]*)\.([a-z]+(?:-[a-z]+)+-\d+)\.")


class Signer:
    """It is made at start-up, so that missing credentials stop the server."""

    def __init__(self, host: str) -> None:
        try:
            from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
            from botocore.session import Session  # type: ignore[import-untyped]
        except ImportError:
            raise SettingsError("aws_sign needs the aws extra: pip install '.[aws]'") from None
        named = _BEDROCK_HOST.search(host)
        self._service = "bedrock-mantle" if named and named[1].startswith("bedrock-mantle") else "bedrock"
        try:
            session = Session(session_vars={"region": ("region", ["AWS_REGION", "AWS_DEFAULT_REGION"], None, None)})
            self._region = named[2] if named else session.get_config_variable("region")
            if not self._region:
                raise SettingsError(f"aws_sign: the host {host} names no region, so set AWS_REGION")
            self._credentials = session.get_credentials()
        except (BotoCoreError, ClientError) as error:
            raise SettingsError(f"aws_sign: {error}") from None
        if self._credentials is None:
            raise SettingsError(
                "aws_sign found no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
            )

    async def signed(self, method: str, url: str, sent: Headers, body: bytes) -> Headers:
        """Signs in a thread, since credentials that are about to expire are renewed over the network."""
        return sent + await asyncio.to_thread(self._signature, method, url, sent, body)

    def _signature(self, method: str, url: str, sent: Headers, body: bytes) -> Headers:
        from botocore.auth import SigV4Auth  # type: ignore[import-untyped]
        from botocore.awsrequest import AWSRequest  # type: ignore[import-untyped]

        try:
            credentials = self._credentials.get_frozen_credentials()
        except Exception as error:  # noqa: BLE001 - each source of credentials fails in a way of its own.
            text = f"the proxy could not renew its AWS credentials ({type(error).__name__}). Tell its operator."
            raise ProxyError(502, "aws_credentials_failed", text) from None
        request = AWSRequest(method, url, data=body)
        for name, value in sent:  # AWS requires these to be signed. A forward proxy may change the others.
            if name == b"content-type" or name.startswith(b"x-amz"):
                request.headers[name.decode()] = value.decode(errors="replace")
        SigV4Auth(credentials, self._service, self._region).add_auth(request)
        added = ("authorization", "x-amz-date", "x-amz-security-token")
        return [(name.encode(), request.headers[name].encode()) for name in added if name in request.headers]
