"""Failures of a request that are not bad input. Each has the HTTP status that reports it."""

from otofleet.errors import OtofleetError


class RequestError(OtofleetError):
    status: int


class UnauthorisedError(RequestError):
    status = 401


class ForbiddenError(RequestError):
    status = 403


class NotFoundError(RequestError):
    status = 404


class ConflictError(RequestError):
    """The request does not fit the record as it now is."""

    status = 409


class TooManyAttemptsError(RequestError):
    status = 429


class UnavailableError(RequestError):
    """The database cannot be reached or written. The same request may work later."""

    status = 503
