"""The names of assets and of people, lists of names, and help with misspelt ones."""

import getpass
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from hashlib import sha256
from typing import Any

from dq_ledger.base.redact import without_secrets
from dq_ledger.errors import DQError

# A name is the key of an asset's history, so these are part of the ledger's format: to change one renames assets.
_LOGINS = (
    # A database's URL. SQLAlchemy takes any password unescaped, also one with a space or one like `12/ab`.
    r"\A(?!(?:https?|s?ftp|abfss?|wasbs?|(?:web)?hdfs)://)([\w+]+://)[^\s:/]*:(?!\d+(?:/[^\s@]*)?\s).*@",
    # Any other URL. The user's name may be an e-mail address.
    r"(://)[^\s:/]*:(?!\d+(?:/|\s|$))\S*@",
    # On the web, a name without a password is a token.
    r"(https?://)[^\s/?#]*@",
)
_LOGIN_IN_QUERY = (
    r"(?i)([?&;](?:[\w.-]*(?:pass(?:word|wd|phrase)|pwd|secret|token|signature|credentials?(?:_base64|_info)?"
    r"|odbc_connect|(?:api|access|account|private|secret)[_-]?key|(?<![a-z])sig)|(?<!;)(?:key|auth))=)"
    r"(?:[^\s&;]|;(?=[^\s&;=]+(?:[\s&;]|\Z)))+"
)
_QUERY = re.compile(r"(?i)\bhttps?://[^?]*\?|[?#](?=[\w.-]+=)")
# The options that are known to choose data and to hold no secret, and the values that are hidden already.
_READABLE_OPTION = re.compile(
    r"(?is)(?:host|port|dbname|database|catalog|schema|warehouse|table|sslmode|format|version|sv|region|country"
    r"|partition(?:_key)?|date|day|month|year)=[^;#]*|(?:[\w.-]+=)?(?:|\*\*\*|~[0-9a-f]{12}|\{\{[^{}]*\}\})"
)


def asset_name(asset: object) -> str:
    """The name under which an asset is recorded: the given text or an Airflow asset's name, less a URL's login.

    >>> asset_name("postgres://ann:hunter2@db/shop/token=BTC")
    'postgres://db/shop/token=BTC'
    """
    name = asset if isinstance(asset, str) else getattr(asset, "name", None)
    if not isinstance(name, str) or not name.strip():
        raise DQError(f"an asset is an Airflow Asset or a name, not {without_secrets(repr(asset))}")
    if "://" not in name:
        return name
    for login in _LOGINS:
        name = re.sub(login, r"\1", name)
    return re.sub(_LOGIN_IN_QUERY, r"\1***", name)


def with_safe_query(name: str) -> str:
    """The name with a digest for each value in its URL's query that may be a secret, so that two names stay two.

    >>> with_safe_query("https://host/export?region=eu&code=hunter2")
    'https://host/export?region=eu&code=~f52fbd32b2b3'
    """
    if "://" not in name or not (query := _QUERY.search(name)):
        return name
    return name[: query.end()] + "&".join(map(_safe_option, name[query.end() :].split("&")))


def _safe_option(option: str) -> str:
    if _READABLE_OPTION.fullmatch(option):
        return option
    key = found[0] if (found := re.match(r"[\w.-]+=", option)) else ""
    return f"{key}~{sha256(option.removeprefix(key).encode(errors='replace')).hexdigest()[:12]}"


def author(given: str | None) -> str:
    """Who does something: the given name, else the login of this process's user."""
    return given or getpass.getuser()


def nearest(word: object, known: Iterable[str]) -> str | None:
    """The known word that was probably meant, whatever its case."""
    spellings = {each.lower(): each for each in known}
    return next((spellings[each] for each in get_close_matches(str(word)[:200].lower(), spellings, n=1)), None)


def suggestion(word: object, known: Iterable[str]) -> str:
    """A clause that offers the nearest known word, or nothing."""
    return f" (did you mean {meant!r}?)" if (meant := nearest(word, known)) else ""


def nearest_or_all(word: object, choices: Iterable[str], noun: str) -> str:
    """The nearest choice, or else the first few, as the end of a message.

    >>> nearest_or_all("betwen", ["between", "unique"], "checks")
    "did you mean 'between'?"
    """
    names = list(choices)
    if meant := nearest(word, names):
        return f"did you mean {meant!r}?"
    return f"the {noun} are {', '.join(names[:40])}{', ...' if names[40:] else ''}"


def first_few(items: Sequence[str], most: int = 3) -> str:
    """A list for a message, cut short.

    >>> first_few(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")


def listed(value: object) -> list[Any]:
    """The items of an argument that takes one, several or None."""
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [] if value is None else [value]


_PREFIX = "source/"


def source_asset(source: object) -> str:
    """`source/NAME`, given the name or that."""
    if not isinstance(source, str) or not source.removeprefix(_PREFIX).strip():
        raise DQError("a screen needs the name of its source, such as source='orders'")
    return asset_name(_PREFIX + source.removeprefix(_PREFIX))
