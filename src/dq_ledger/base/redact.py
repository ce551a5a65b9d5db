"""Keep credentials and single cells out of what is recorded or shown.

Of a source, only the parts that are known to be safe are kept. SQL and rules are recorded as written.
Recorded figures are rounded, so that none gives away the value of one row.
"""

import os
import re
from decimal import Context, Decimal

from dq_ledger.errors import DQError

_HIDDEN = "***"
_URL = re.compile(r"((?:jdbc:)?[a-z][\w+.-]*):(//?)(.*)", re.IGNORECASE | re.DOTALL)
_URL_IN_TEXT = re.compile(r"(?i)(?<![\w+.-])[a-z][\w+.-]*:/\S*[^\s'\"`.,:;)>]")
_HOSTS = re.compile(r"(?:(?:\[[\w:.%]+\]|[^\s:,=@\[]*+)(?::\d+)?(?:,|\Z))+")
# In these URLs a question mark may be a wildcard, and an @ may be part of a file's name.
_FILE_SCHEMES = re.compile(r"(?i)s3a?|gc?s|az|adl|abfss?|wasbs?|s?ftp|(?:web)?hdfs|file|local|memory")
_OPTION = re.compile(r"[?&;\s][\w.-]+ ?=")
# One `key=value` of a query or a connection string. A quoted value may hold what looks like further options.
_PAIR = re.compile(r"""(?<![\w.-])([\w.-]+)\s*=\s*('(?:\\.|[^'])*'?|"[^"]*"?|\{(?:\}\}|[^}])*\}?|[^\s&;]*)""")
_SAFE_KEYS = {"host", "hostaddr", "server", "port", "dsn", "dbname", "database", "catalog", "schema", "warehouse"}


def protocol_of(url: str) -> str:
    """The URL's protocol; `file` for a path."""
    return url.partition("://")[0].strip().lower() if "://" in url else "file"


def source_address(source: str | os.PathLike[str]) -> str:
    """Where a source is: its scheme, host, port, database or path, and nothing else.

    >>> source_address("postgresql://ann:hunter2@db/shop?code=abc")
    'postgresql://db/shop'
    >>> source_address("host=db password=hunter2")
    'host=db'
    >>> source_address("s3://lake/prices/token=BTC/")
    's3://lake/prices/token=BTC/'
    """
    return "::".join(map(_address, re.split(r"::(?=\w+://)", os.fspath(source))))


def without_secrets(text: str, source: object = None) -> str:
    """An error's text, with each URL in it cut down to its address. So is `source`, which need not be a URL.

    >>> without_secrets("no answer from 'https://host/f.csv?code=abc'.")
    "no answer from 'https://host/f.csv'."
    """
    if isinstance(source, str | os.PathLike) and (given := os.fspath(source)):
        text = text.replace(given, source_address(given))
    # A URL that is the whole text may have a space in its password.
    if re.fullmatch(r"[\w+]+://[^\s:/@]*:(?!\d+\b)[^\s@]* [^@\n]*@\S*", text):
        return source_address(text)
    return _URL_IN_TEXT.sub(lambda url: source_address(url[0]), text)


def _address(text: str) -> str:
    if text.startswith(("/", "./", "../", "~")) or re.fullmatch(r"conn:[\w.-]+", text):
        return text
    if url := _URL.fullmatch(text.strip()):
        return f"{url[1]}:{url[2]}{_url_address(url[1], url[3])}"
    one_option = re.fullmatch(r"[\w ]+=[^/]*", text) and not re.search(r"\.\w+\Z", text)
    if not (one_option or _OPTION.search(text) or re.search(r"[@\"]|:(?!\d\d|\\)", text)) or os.path.lexists(text):
        return text
    return " ".join(_safe_options(text)) or _HIDDEN


def _url_address(scheme: str, rest: str) -> str:
    """What follows a URL's scheme, less its login and the options that are not known to be safe."""
    is_file, is_web = _FILE_SCHEMES.fullmatch(scheme), scheme.lower() in ("http", "https")
    start = re.search(_OPTION.pattern if is_file else rf"[?#]|{_OPTION.pattern}", rest)
    place, options = (rest[: start.start()], rest[start.start() :]) if start else (rest, "")
    authority = place.partition("/")[0]
    if "@" in options and ":" in authority and not ("/" in place and _OPTION.match(options)):
        return _HIDDEN  # There is no telling where the password ends.
    container = ""
    if ":" not in authority and "@" in authority:
        # Azure writes the container where others write a user's name, which may be a token.
        name, _, host = authority.rpartition("@")
        container = f"{name}@" if scheme.lower().startswith(("abfs", "wasb")) else ""
        place = host + place[len(authority) :]
    elif ":" in authority and not (
        re.fullmatch(r"(?i)https?|s?ftp|(web)?hdfs", scheme) and _HOSTS.fullmatch(authority)
    ):
        place = place.rpartition("@")[2]  # A password may hold any character, also / and @.
    if not _HOSTS.fullmatch(place.partition("/")[0]):
        return _HIDDEN
    kept = "" if is_web or is_file else "&".join(_safe_options(options))
    return f"{container}{place}{'?' if kept else ''}{kept}"


def _safe_options(text: str) -> list[str]:
    pairs = _PAIR.findall(text)
    return [
        f"{key}={value}" for key, value in pairs if key.lower() in _SAFE_KEYS and re.fullmatch(r"[\w.,:/\\-]+", value)
    ]


ENOUGH = 20
"""Fewer values than this show no distribution, and their level is not recorded."""


def rounded(number: float, digits: int = 3) -> float:
    """The number to a few significant digits: enough to compare by, and too few to tell an account's number."""
    return float(f"{number:.{digits}g}")


def below(number: float) -> float:
    """The nearest number of two digits that is less, to record in place of a least value. Zero stays.

    >>> below(4111111111111111), below(250), below(-43.5)
    (4100000000000000.0, 240.0, -44.0)
    """
    return float(Context(prec=2).next_minus(Decimal(str(number)))) if number else 0.0


def above(number: float) -> float:
    """The nearest number of two digits that is greater, to record in place of a greatest value. Zero stays."""
    return -below(-number) if number else 0.0


# A second line, or the opening of JSON or XML. `[ab].csv` and `{a,b}.csv` are patterns.
_CONTENTS = re.compile(r"""\S[ \t]*[\r\n]\s*\S|\A[\s\ufeff]*(<|\[\s*[\[{"']|\{\s*["'])""")


def refuse_contents(source: object) -> None:
    """Raise `DQError` for text that is data, such as the body of a response. As a path, it would be recorded."""
    if isinstance(source, str) and _CONTENTS.search(source):
        raise DQError(
            "text is taken as a path, and this looks like the data itself; "
            "parse it first, as with json.loads or csv.DictReader, or write it to a file"
        )
