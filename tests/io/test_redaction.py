"""Credentials are dropped from text, and nothing else is."""

import pytest

from mesograph.errors import InputError
from mesograph.io import storage
from mesograph.io.redaction import check_login, redact

AZURE = "abfss://data@acct.dfs.core.windows.net/out"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("read s3://KEY:se/cr+et@bucket/edges now", "read s3://bucket/edges now"),
        ("s3://KEY:12/secret@bucket/edges", "s3://bucket/edges"),
        ("ftp://ann:/secret@example.org/edges", "ftp://example.org/edges"),
        ("sftp://ann:p@ss@example.org/edges", "sftp://example.org/edges"),
        ("sftp://ann:p@ss/word@example.org/edges", "sftp://example.org/edges"),
        ("sftp://ann:pass@example.org:22/me@REALM/out", "sftp://example.org:22/me@REALM/out"),
        ("sftp://ann:pass@[::1]:22/me@REALM", "sftp://[::1]:22/me@REALM"),
        ("https://ann:p?a=b@example.org/e", "https://example.org/e"),
        ("https://token@example.org/e.csv?X-Amz-Signature=abc&b=c", "https://example.org/e.csv"),
        ("https://example.org?mail=a@b&signature=abc", "https://example.org"),
        ("https://example.org/e?next=https://b/c&signature=abc", "https://example.org/e"),
        ("zip://a.csv::s3://KEY:secret@bucket/a.zip", "zip://a.csv::s3://bucket/a.zip"),
        ('["s3://a/b","ftp://ann:secret@c.org/d"]', '["s3://a/b","ftp://c.org/d"]'),
        (f"{AZURE}?sv=1&sig=secret", AZURE),
        ("abfss://ann:secret@acct.dfs.core.windows.net/e", "abfss://acct.dfs.core.windows.net/e"),
    ],
)
def test_credentials_are_dropped_from_urls(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        AZURE,
        "hdfs://nn:8020/user/me@REALM/out",
        "s3://bucket/part-?.parquet",
        "s3://bucket/ann@example.org/edges",
        "file:///home/me@REALM/12:00/out",
        "tcp://[::1]:8786",
        "bigdata@example.com wrote to data@example.com",
    ],
)
def test_text_without_a_secret_is_unchanged(text):
    for seen in (AZURE, "sftp://data@example.com/out"):
        check_login(seen)
        redact(seen)
    assert redact(text) == text


def test_a_password_is_dropped_where_a_library_quotes_it_without_its_scheme():
    check_login("s3://KEY:hunter2@bucket/edges")
    assert redact('Invalid bucket name "KEY:hunter2@bucket"') == 'Invalid bucket name "bucket"'


def test_a_password_that_would_be_read_as_a_port_reaches_no_library():
    with pytest.raises(InputError, match=r"The password in memory://host/edges holds a /"):
        storage.locate("memory://ann:hunter/2@host/edges")
