"""Where an S3 bucket is, whom to trust there and whom to ask as: all by botocore, and so as for the AWS CLI.

obstore makes the requests, but it knows no profiles or single sign-on, and ignores AWS_EC2_METADATA_DISABLED.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from ssl import PROTOCOL_TLS_CLIENT, SSLContext
from threading import Lock
from typing import Any
from urllib.parse import urlsplit

from botocore import UNSIGNED
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConfigParseError,
    InvalidConfigError,
    InvalidRegionError,
    NoCredentialsError,
    ProfileNotFound,
)
from botocore.session import Session

from ctsdask.core.errors import StoreError

Settings = tuple[tuple[str, str], ...]
"""Variables of the environment, each with its value."""

_ONE_AT_A_TIME = Lock()  # A session is not safe between threads.


@dataclass(frozen=True)
class Access:
    config: Settings
    """In obstore's words."""
    authorities: bytes | None
    """Certificates to trust beside the system's, as PEM."""


def access_to(bucket: str, settings: Settings) -> Access:
    """The error, if any, is the end of a sentence that says what could not be done. It quotes no secret."""
    try:
        with _ONE_AT_A_TIME:
            return Access(_address(bucket, settings) + _keys(settings), _authorities(settings))
    except (ProfileNotFound, ConfigParseError, InvalidConfigError, InvalidRegionError) as error:
        problem = f"the AWS settings are at fault. {str(error).rstrip('.')}."
    except (BotoCoreError, ClientError) as error:
        problem = (
            f"no AWS credentials could be had ({type(error).__name__}). "
            "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or the machine's role."
        )
    _session.cache_clear()  # so that a file is read again once it has been mended
    raise StoreError(problem)


@lru_cache(maxsize=4)
def _session(settings: Settings) -> Session:
    return Session()


@lru_cache(maxsize=32)
def _address(bucket: str, settings: Settings) -> Settings:
    """botocore prepares a request for the bucket, which is stopped before it is signed or sent.

    Its URL follows every setting: endpoints in the environment, a profile or its ``services``, the style of
    addressing, FIPS, dual stack, acceleration, and the region's own domain.
    """

    def answer_with_url(params: dict[str, Any], **_: Any) -> tuple[AWSResponse, dict[str, str]]:
        return AWSResponse(params["url"], 200, {}, None), {"url": params["url"].rstrip("/")}

    region = dict(settings).get("AWS_REGION") or None  # The AWS CLI reads it, but botocore does not.
    try:
        client = _session(settings).create_client("s3", region, config=Config(signature_version=UNSIGNED))
        client.meta.events.register("before-call.s3.HeadBucket", answer_with_url)
        url = client.head_bucket(Bucket=bucket)["url"]
    except (ProfileNotFound, ConfigParseError, InvalidConfigError, InvalidRegionError):
        raise
    except (BotoCoreError, ValueError) as error:  # Their text may quote an endpoint with a password in it.
        problem = f"they give no address for this bucket ({type(error).__name__})"
        raise InvalidConfigError(error_msg=f"Check the endpoint and the region: {problem}") from None
    region = "us-east-1" if client.meta.region_name == "aws-global" else client.meta.region_name
    endpoint = url.removesuffix(f"/{bucket}") if urlsplit(url).path else url
    # obstore would put the first of these before all else. botocore ignores the second, and so would go to AWS.
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT"):
        if (dict(settings).get(name) or endpoint).rstrip("/") != endpoint:
            problem = f"{name} conflicts with the other settings. Unset it, or set AWS_ENDPOINT_URL in its place"
            raise InvalidConfigError(error_msg=problem)
    return ("endpoint", endpoint), ("virtual_hosted_style_request", str(endpoint == url).lower()), ("region", region)


def _keys(settings: Settings) -> Settings:
    if dict(settings).get("AWS_SKIP_SIGNATURE", "").lower() == "true":
        return ()
    if (credentials := _session(settings).get_credentials()) is None:
        raise NoCredentialsError
    keys = credentials.get_frozen_credentials()  # This renews those that are about to expire.
    named = {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key, "token": keys.token}
    return tuple((name, value) for name, value in named.items() if value)


@lru_cache(maxsize=4)
def _authorities(settings: Settings) -> bytes | None:
    bundle = _session(settings).get_config_variable("ca_bundle") or dict(settings).get("REQUESTS_CA_BUNDLE")
    if not bundle:
        return None
    path = Path(bundle).expanduser()
    try:
        SSLContext(PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except OSError as error:
        problem = f"The CA bundle {bundle} is no readable file of PEM certificates. Check AWS_CA_BUNDLE or ca_bundle"
        raise InvalidConfigError(error_msg=problem) from error
    return path.read_bytes()
