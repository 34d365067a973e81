"""Keeping the credentials in URLs out of messages and summaries. A redacted URL must not be opened."""

import re

from mesograph.errors import InputError

# A URL ends at a space, or where the next one starts, as in fsspec's `zip://a.csv::s3://bucket/a.zip`.
_URL = re.compile(r"(\w{0,20})://((?:(?!(?:::)?\b\w{1,20}://)\S)*)")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*")
_HOST = re.compile(r"(\[[^]]*]|[^:]*)(:\d{1,5})?")
# In these, `container@account` is the address.
_CONTAINER_SCHEMES = {"abfs", "abfss", "az", "wasb", "wasbs", "oci"}
_PORTLESS_SCHEMES = {"s3", "s3a", "gs", "gcs", *_CONTAINER_SCHEMES}
_passwords: set[str] = set()  # each as `user:password@`: a library may quote one without its scheme


def redact(text: str) -> str:
    """`text` without the users, passwords and query strings of its URLs."""
    text = _QUERY.sub(r"\1", _URL.sub(_without_login, text))
    for login in tuple(_passwords):
        text = re.sub(rf"(?<![^\W_]){re.escape(login)}", "", text)
    return text


def check_login(url: str) -> None:
    """Call before a library sees `url`, so that `redact` knows its password wherever that turns up."""
    for scheme, address in _URL.findall(url):
        login = _login(scheme, address)
        if login and "@" not in _authority(address):  # libraries would quote its start as a host and port
            raise InputError(
                f"The password in {redact(url)} holds a / or a ?, so the URL cannot be read. "
                "Give it in the environment, or in fsspec's configuration."
            )
        if ":" in login:
            _passwords.add(login)


def _without_login(url: re.Match[str]) -> str:
    scheme, address = url.groups()
    return f"{scheme}://{address.removeprefix(_login(scheme, address))}"


def _login(scheme: str, address: str) -> str:
    """What stands before the host, with its `@`. People paste passwords that hold `@`, `/` and `?`."""
    user, at, host = _authority(address).rpartition("@")
    if scheme.lower() in _CONTAINER_SCHEMES and ":" not in user + host:
        return ""
    is_host = _HOST.fullmatch(host) and not (":" in host and scheme.lower() in _PORTLESS_SCHEMES)
    # After a password, a bare word may be more of it, as in `ann:p@ss/word@example.org`.
    if is_host and (":" not in user or "." in host or ":" in host):
        return user + at
    return address[: address.rfind("@") + 1]


def _authority(address: str) -> str:
    return re.split("[/?]", address, maxsplit=1)[0]
