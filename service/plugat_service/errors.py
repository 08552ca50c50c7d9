"""The ways in which the service refuses a request, each with its HTTP status."""

import errno

from plugat.errors import PlugatError


class ServiceError(PlugatError):
    status: int


class UnauthorizedError(ServiceError):
    status = 401


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class StalledError(ServiceError):
    status = 408


class ConflictError(ServiceError):
    """The request is sound, but not in the present state of the store."""

    status = 409


class TooLargeError(ServiceError):
    status = 413


class OverloadedError(ServiceError):
    status = 429


class UnavailableError(ServiceError):
    """The request is sound, but this replica cannot answer it now."""

    status = 503


class DamagedError(UnavailableError):
    """Something in the store is missing or altered, or was written by a later release."""


class NoDefaultError(UnavailableError):
    """--default-plugin names a plugin that has nothing live yet."""


class StoreError(UnavailableError):
    """The store could not be read or written."""


DISK_FULL = "There is no room left on the service's disk. Free some, and try again."


def is_disk_full(error: BaseException | None) -> bool:
    """Whether an error, or one that it was raised from, says that a write found no room."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return True
        error = error.__cause__ or error.__context__
    return False
