"""Telling an outage of the storage, which is tried again, from a wrong path or permission, which is not."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Concatenate

import fsspec
from fsspec.utils import get_protocol

from mesograph.errors import InputError, MesographError, RunError
from mesograph.io.redaction import redact

PAUSES = (0.2, 1.0, 3.0)  # seconds before each further try
GAVE_UP = "It was tried several times."
FULL = {errno.ENOSPC, errno.EDQUOT}
MISTAKES = {
    *(errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENOTEMPTY, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ELOOP, errno.EINVAL, errno.ESPIPE, errno.ENXIO),
}
# By name, since the libraries behind the file systems are optional, and share no base class.
LOST_CONNECTIONS = {
    *("ConnectionError", "TimeoutError", "HTTPClientError", "NoValidConnectionsError", "SSHException"),
    *("ClientConnectionError", "ClientPayloadError", "ConnectionLost", "SFTPConnectionLost"),
    *("SFTPNoConnection", "ChannelOpenError", "ServiceRequestError", "ServiceResponseError", "error_temp"),
}


def is_outage(error: BaseException) -> bool:
    """Whether the call may succeed later. Causes count: to fsspec, a failing web server is "not found"."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "AuthenticationException" in kinds:
        return False
    number, status = getattr(error, "errno", None), getattr(error, "status", None)
    return (
        bool(kinds & LOST_CONNECTIONS)
        or GAVE_UP in getattr(error, "__notes__", ())
        or (isinstance(number, int) and number not in MISTAKES | FULL)
        or (isinstance(status, int) and (status >= 500 or status in (408, 429)))
        or (error.__cause__ is not None and is_outage(error.__cause__))
    )


def retried[**Rest, Value](
    call: Callable[Concatenate[str, Rest], Value],
) -> Callable[Concatenate[str, Rest], Value]:
    """Repeat a call on a URL through a short outage. Repeating it must be harmless."""

    @wraps(call)
    def repeat(url: str, /, *arguments: Rest.args, **options: Rest.kwargs) -> Value:
        pauses = list(PAUSES)
        while True:
            try:
                return call(url, *arguments, **options)
            except Exception as error:
                if not may_pass(error):
                    raise
                if not pauses:
                    error.add_note(GAVE_UP)
                    raise
            time.sleep(pauses.pop(0))
            with suppress(ImportError, ValueError):  # fsspec would hand out the broken connection again
                fsspec.get_filesystem_class(get_protocol(str(url))).clear_instance_cache()

    return repeat


def may_pass(error: Exception) -> bool:
    """Whether a call that does nothing but use storage is worth repeating after this error."""
    if isinstance(error, MesographError) or GAVE_UP in getattr(error, "__notes__", ()):
        return False
    unexplained = type(error) in (OSError, EOFError) and getattr(error, "errno", None) is None
    return unexplained or is_outage(error)


@contextmanager
def reaching(url: str, purpose: str, failure: type[MesographError] = InputError) -> Iterator[None]:
    """Explain a failure to use storage. Each file system has exceptions of its own, so all are caught."""
    try:
        yield
    except MesographError, MemoryError:
        raise
    except Exception as error:
        remedy = "Check the path, and its permissions or credentials."
        if getattr(error, "errno", None) in FULL:
            failure, remedy = RunError, "Free some space there, and run the job again."
        elif is_outage(error):
            failure, remedy = (
                RunError,
                "The storage failed or did not answer. Run the job again when it is back.",
            )
        reason = str(error) or type(error).__name__
        raise failure(redact(f"Cannot {purpose} {url}: {reason}\n{remedy}")) from error
