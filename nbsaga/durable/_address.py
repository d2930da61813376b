"""A database's URL, and the only ways in which it may be shown."""

import os
from contextlib import suppress
from urllib.parse import quote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from nbsaga._engine import ConfigError

_EXAMPLES = 'Write "sqlite:///nbsaga.sqlite" or "postgresql://user:password@host/database".'
_POSTGRES = ("postgresql", "postgres")


class Address:
    """Two spellings of one database have the same `url`."""

    def __init__(self, text: object) -> None:
        url = _parse(text)
        scheme = url.get_backend_name()
        self.is_sqlite = scheme == "sqlite"
        if self.is_sqlite:
            if url.database in (None, "", ":memory:") or url.host or url.username or "uri" in url.query:
                raise ConfigError(
                    'a SQLite URL names a file, after three slashes. Write "sqlite:///nbsaga.sqlite".'
                )
            path = os.path.realpath(os.path.expanduser(url.database or ""))
            self.url = url.set(drivername="sqlite", database=path)
        elif scheme not in _POSTGRES:
            raise ConfigError(f"durable runs are stored in SQLite or Postgres, not {scheme!r}. {_EXAMPLES}")
        elif not url.database:
            raise ConfigError(f"the URL names no database. {_EXAMPLES}")
        else:
            self.url = url.set(drivername="postgresql+psycopg")
        in_query = [
            word for key, words in url.normalized_query.items() if "pass" in key.lower() for word in words
        ]
        self._secrets = [secret for secret in (url.password, *in_query) if secret]

    def __repr__(self) -> str:
        if self.is_sqlite:
            return f"sqlite:///{self.url.database}"
        return self.url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)

    def scrub(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***").replace(quote(secret, safe=""), "***")
        return text


def _parse(text: object) -> URL:
    """No error here quotes the text, or has a context that does: in a malformed URL, any part may be the password."""
    if not isinstance(text, str):
        raise ConfigError(f"a database's URL is text, not a {type(text).__name__}. {_EXAMPLES}")
    scheme, slashes, rest = text.strip().partition("://")
    url = None
    with suppress(ArgumentError, ValueError):
        url = make_url(scheme.lower() + slashes + rest)
    if url is None:
        raise ConfigError(f"the database's URL is malformed. {_EXAMPLES}")
    # The rest of the password would be taken for a host, and shown as one.
    if url.password is not None and "@" in f"{url.host}{url.database}":
        raise ConfigError("the database's URL has more than one '@'. In a password, write it as %40.")
    return url
