"""S3 is reached where, and on the terms that, the AWS CLI's settings say. Only loopback servers are asked."""

import asyncio
import datetime
import ipaddress
import os
import ssl
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress

import numpy as np
import pytest

import ctsdask as cts
from ctsdask.files.location import Location
from tests.cluster.servers import BUCKET, HOST

ELSEWHERE = f"http://{HOST}:1"


@pytest.fixture
def profile(needs, tmp_path, setenv, monkeypatch):
    """Makes these lines the profile in use, with no endpoint or region left in the environment."""
    needs(packages=["obstore", "botocore"])

    def use(*lines, **env):
        (tmp_path / "config").write_text("\n".join(["[profile lab]", *lines]))
        for name in ("AWS_ENDPOINT_URL", "AWS_REGION", "REQUESTS_CA_BUNDLE"):
            monkeypatch.delenv(name, raising=False)
        dummies = {name: os.environ.get(name, "dummy") for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        files = {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        setenv({**dummies, **files, "AWS_PROFILE": "lab", "CTSDASK_RETRY_SECONDS": "0.1", **env})

    return use


def address():
    """Of an object, as obstore would ask for it. Signing a URL sends nothing."""
    import obstore

    client = Location.of(f"s3://{BUCKET}/a").connection().client
    return obstore.sign(client, "GET", "a", datetime.timedelta(minutes=1)).partition("?")[0]


@pytest.mark.parametrize(
    ("lines", "env", "expected"),
    [
        (["endpoint_url = https://a.test"], {}, "https://a.test/cohorts"),
        (["endpoint_url = https://a.test", "services = own", "[services own]", "s3 =", " endpoint_url = https://b.test"],
         {}, "https://b.test/cohorts"),
        (["endpoint_url = https://a.test"], {"AWS_ENDPOINT_URL": "https://c.test/"}, "https://c.test/cohorts"),
        ([], {"AWS_ENDPOINT_URL": "https://c.test", "AWS_ENDPOINT_URL_S3": "https://d.test"}, "https://d.test/cohorts"),
        (["endpoint_url = https://a.test", "s3 =", " addressing_style = virtual"], {}, "https://cohorts.a.test"),
        (["region = eu-west-2", "ignore_configured_endpoint_urls = true"], {"AWS_ENDPOINT_URL": "https://d.test"},
         "https://cohorts.s3.eu-west-2.amazonaws.com"),
        (["region = us-east-2", "use_fips_endpoint = true"], {}, "https://cohorts.s3-fips.us-east-2.amazonaws.com"),
        (["region = us-east-2"], {"AWS_REGION": "cn-north-1"}, "https://cohorts.s3.cn-north-1.amazonaws.com.cn"),
        ([], {"AWS_DEFAULT_REGION": "eu-west-1", "AWS_USE_DUALSTACK_ENDPOINT": "true"},
         "https://cohorts.s3.dualstack.eu-west-1.amazonaws.com"),
        ([], {}, "https://cohorts.s3.amazonaws.com"),
        (["s3 =", " addressing_style = virtual"], {"AWS_ENDPOINT_URL": "https://d.test"}, "https://cohorts.d.test"),
    ],
)  # fmt: skip
def test_a_bucket_is_where_the_aws_cli_would_look(profile, lines, env, expected):
    profile(*lines, **env)
    assert address() == f"{expected}/a"


@pytest.mark.parametrize(
    ("lines", "env", "words"),
    [
        (["services = absent"], {}, "absent"),
        ([], {"AWS_PROFILE": "other"}, r"profile \(other\) could not be found"),
        (["endpoint_url = storage.test:9000"], {}, "Check the endpoint"),
        (["ignore_configured_endpoint_urls = true"], {"AWS_ENDPOINT_URL_S3": ELSEWHERE}, "conflicts"),
        ([], {"AWS_ENDPOINT": ELSEWHERE}, "AWS_ENDPOINT conflicts"),
        (["no equals sign"], {}, "Unable to parse"),
        ([f"endpoint_url = {ELSEWHERE}", "ca_bundle = absent.pem"], {}, "CA bundle absent.pem"),
        ([f"endpoint_url = {ELSEWHERE}"], {"AWS_CA_BUNDLE": __file__}, "PEM certificates"),
    ],
)
def test_faulty_settings_are_an_error_and_never_a_way_to_aws(profile, lines, env, words):
    profile(*lines, **env)
    with pytest.raises(cts.StoreError, match=words):
        address()


@pytest.mark.parametrize("where", ["services", "environment"])
def test_a_store_is_written_and_read_at_the_endpoint_for_s3(s3, s3_server, profile, stored, wide, where):
    with s3_server.relay() as relay:
        if where == "services":
            own = ["services = own", "[services own]", "s3 =", f" endpoint_url = {relay.url}"]
            profile(f"endpoint_url = {ELSEWHERE}", *own)
        else:
            profile(AWS_ENDPOINT_URL=ELSEWHERE, AWS_ENDPOINT_URL_S3=relay.url)
        assert address().startswith(relay.url)
        np.testing.assert_array_equal(stored(f"{s3}/a.zarr")["beta"], wide["beta"])
        assert wide["beta"].nbytes / 2 < relay.received < wide["beta"].nbytes * 1.5


def certificates(folder):
    """The file of a private authority, and a server's TLS with a certificate that it has signed."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now, day = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC), datetime.timedelta(1)

    def signed(name, extension):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("authority", name))
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), len(name), now - day, now + day)
        return (
            builder.add_extension(extension, False).sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        )

    (folder / "ca.pem").write_bytes(signed("authority", x509.BasicConstraints(True, None)))
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    (folder / "server.pem").write_bytes(secret + signed("server", host))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem")
    return str(folder / "ca.pem"), tls


@contextmanager
def behind(tls, port):
    """The URL of a server that ends TLS, and passes all on to that port."""

    async def pass_on(reader, writer):
        with closing(writer), suppress(OSError):
            while content := await reader.read(2**18):
                writer.write(content)

    accepted = []

    async def serve(reader, writer):
        accepted.append(writer.transport)
        answers, requests = await asyncio.open_connection(HOST, port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(pass_on(reader, requests), pass_on(answers, writer))

    with asyncio.Runner() as runner:
        server, done = runner.run(asyncio.start_server(serve, HOST, 0, ssl=tls)), Future()
        thread = threading.Thread(
            target=runner.get_loop().run_until_complete, args=[asyncio.wrap_future(done, loop=runner.get_loop())]
        )
        thread.start()
        try:
            yield f"https://{HOST}:{server.sockets[0].getsockname()[1]}"
        finally:
            done.set_result(None)
            thread.join()
            server.close()
            for transport in accepted:  # An idle client keeps its connection, and never answers TLS's goodbye.
                transport.abort()
            runner.run(asyncio.sleep(0))


@pytest.mark.parametrize("setting", ["AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "ca_bundle", None])
def test_a_private_authority_is_trusted_only_where_named(
    s3, s3_server, needs, profile, stored, wide, tmp_path, setting
):
    needs(packages=["cryptography"])
    bundle, tls = certificates(tmp_path)
    with behind(tls, s3_server.port) as url:
        lines = [f"ca_bundle = {bundle}"] if setting == "ca_bundle" else []
        profile(f"endpoint_url = {url}", *lines, **({setting: bundle} if setting and not lines else {}))
        assert address().startswith(f"https://{HOST}")
        if setting:
            np.testing.assert_array_equal(stored(f"{s3}/a.zarr")["beta"], wide["beta"])
        else:
            with pytest.raises(cts.StoreError, match=r"not trusted.*AWS_CA_BUNDLE"):
                cts.open_cohort(f"{s3}/a.zarr")
