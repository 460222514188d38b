"""The rule that nothing personal is served in the clear beyond this machine."""

import ssl

from otofleet.errors import InputError
from otofleet.settings import Settings

LOOPBACK_HOSTS = frozenset({"127.0.0.1", "::1", "localhost"})


def server_tls(settings: Settings) -> ssl.SSLContext | None:
    """The context to serve with, or None where plain connections are allowed."""
    if settings.tls_certificate is None:
        if settings.host not in LOOPBACK_HOSTS and not settings.behind_proxy:
            raise InputError(
                f"serving on {settings.host} needs OTOFLEET_TLS_CERTIFICATE and OTOFLEET_TLS_KEY,"
                " or OTOFLEET_BEHIND_PROXY=true if a proxy in front of it ends TLS"
            )
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key)
    except OSError as error:
        raise InputError(f"{settings.tls_certificate}: not a usable certificate and key: {error}") from error
    return context
