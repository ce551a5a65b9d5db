"""Translate a regular expression, so that it means the same on every engine.

Engines disagree on `$`, `.`, `\\d`, `\\w`, `\\s`, `\\b`, on case, and on what is special inside brackets.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from string import ascii_letters

MAX_PATTERN = 100_000
_SETS = {"d": "0-9", "w": "A-Za-z0-9_", "s": " \t\n\r\f\v"}
_OTHERS = {
    "D": "\\x00-/:-\U0010ffff",
    "W": "\\x00-/:-@\\[-\\^`\\{-\U0010ffff",
    "S": "\\x00-\x08\x0e-\x1f!-\U0010ffff",
}
_POSIX = {
    "alpha": "A-Za-z",
    "alnum": "A-Za-z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "digit": _SETS["d"],
    "word": _SETS["w"],
    "space": _SETS["s"],
    "xdigit": "0-9A-Fa-f",
    "blank": " \t",
    "punct": r"!-/:-@\[-`{-~",
    "print": " -~",
    "graph": "!-~",
}
_ESCAPE = r"\\U[0-9A-Fa-f]{8}|\\u[0-9A-Fa-f]{4}|\\x[0-9A-Fa-f]{2}|\\."
_OPENING = r"\(\?P?<\w+>|\(\?[a-z-]+:"
_TOKEN = re.compile(rf"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]?|{_OPENING}|\{{,\d+\}}|{_ESCAPE}|.", re.DOTALL)
_MEMBER = re.compile(rf"\[:\w+:\]|{_ESCAPE}|.", re.DOTALL)
_CLASS = re.compile(r"\[:\w+:\]|\\[dwsDWS]")
_FLAGS = re.compile(r"\(\?([a-z]+)\)")
_WORD = f"[{_SETS['w']}]"
_ANY = "[\\x00-\U0010ffff]"
_LAST_WITH_CASE = 0x1E943


@dataclass(frozen=True)
class Flavor:
    """How a family of engines spells what the others spell otherwise. The defaults are RE2's."""

    end: str = "$"
    looks_around: bool = False
    r"""It has look-around, which stands in for a `\b` that would know letters other than ASCII."""
    prefix: str = ""


PERL = Flavor(end=r"\z", looks_around=True)
PYTHON = Flavor(end=r"\Z", looks_around=True)


def translate(pattern: str, flavor: Flavor) -> str:
    r"""The pattern for one family of engines.

    >>> translate(r"^\d+$", Flavor(end=r"\z"))
    '^[0-9]+\\z'
    """
    spelling = {"$": flavor.end, r"\z": flavor.end, r"\Z": flavor.end, r"\A": "^", ".": "[^\n]"}
    spelling |= {f"\\{letter}": f"[{members}]" for letter, members in _SETS.items()}
    spelling |= {f"\\{letter.upper()}": f"[^{members}]" for letter, members in _SETS.items()}
    if flavor.looks_around:
        spelling[r"\b"] = f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
        spelling[r"\B"] = f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))"
    found = _FLAGS.match(pattern)
    spelt, flags = [flavor.prefix], [_changed(set(), found[1] if found else "")]
    for token in _TOKEN.findall(pattern[found.end() if found else 0 :]):
        if token.startswith("("):
            flags.append(_changed(flags[-1], token[2:-1] if token.endswith(":") else ""))
            spelt.append("(?:" if token.endswith(":") else "(")
        elif token == "." and "s" in flags[-1]:
            spelt.append(_ANY)
        else:
            spelt.append(spelling.get(token) or _token(token, "i" in flags[-1]))
        if token == ")" and flags[1:]:
            flags.pop()
    return "".join(spelt)


def _changed(flags: set[str], change: str) -> set[str]:
    on, _, off = change.partition("-")
    if set(on + off) - set("is"):
        raise ValueError("of the flags, only (?i) and (?s) mean the same on every engine")
    return (flags | set(on)) - set(off)


def _token(token: str, any_case: bool) -> str:
    if token.startswith("{,"):
        return "{0" + token[1:]
    if token.startswith("["):
        return _brackets(token, any_case)
    if token in (r"\p", r"\P"):
        raise ValueError(r"engines disagree on \p{...}; list the characters, like [A-Za-zÀ-ÿ]")
    if any_case and re.fullmatch(r"\\[1-9]", token):
        raise ValueError("engines disagree on a back-reference under (?i); list both cases, like [aA]")
    character = _character(token)
    others = _other_cases(character) if any_case and len(character) == 1 else ()
    return f"[{character}{''.join(sorted(others))}]" if others else character


def _brackets(token: str, any_case: bool) -> str:
    opening = "[^" if token.startswith("[^") else "["
    *members, closing = _MEMBER.findall(token[len(opening) :]) or [""]
    if closing != "]" or not members:
        raise ValueError(r"a [ is not closed; write \[ for the character itself")
    # Beside a class a hyphen is itself. Left bare, it would make a range with the class's last or first member.
    beside = {n + side for n, member in enumerate(members) if _CLASS.fullmatch(member) for side in (-1, 1)}
    ends = {0, len(members) - 1}
    beside = beside | ends if any_case else beside - ends
    inside = "".join(r"\-" if member == "-" and n in beside else _member(member) for n, member in enumerate(members))
    if any_case:
        held = set(re.findall(f"[{inside}]", ascii_letters if inside.isascii() else _letters()))
        inside += _ranges({other for letter in held for other in _other_cases(letter)} - held)
    return f"{opening}{inside}]"


def _other_cases(character: str) -> set[str]:
    """Its capital or small letter. No ASCII letter is a case of one that is not, as K would be of the Kelvin sign."""
    cases = {character.lower(), character.upper(), *("Σσς" if character.upper() == "Σ" else "")}
    return {each for each in cases - {character} if len(each) == 1 and each.isascii() == character.isascii()}


@cache
def _letters() -> str:
    return "".join(each for each in map(chr, range(_LAST_WITH_CASE + 1)) if each.swapcase() != each)


def _ranges(letters: set[str]) -> str:
    runs = groupby(enumerate(sorted(letters)), lambda pair: ord(pair[1]) - pair[0])
    spans = ([letter for _, letter in run] for _, run in runs)
    return "".join(f"{span[0]}-{span[-1]}" if span[2:] else "".join(span) for span in spans)


def _member(member: str) -> str:
    if member.startswith("[:"):
        if member[2:-2] not in _POSIX:
            raise ValueError(f"unknown class {member}; the classes are {', '.join(_POSIX)}")
        return _POSIX[member[2:-2]]
    if member in ("[", "]", "&"):
        return "\\" + member
    return _SETS.get(member[1:]) or _OTHERS.get(member[1:]) or _character(member)


def _character(token: str) -> str:
    if token[:2] not in (r"\U", r"\u", r"\x") or len(token) == 2:
        return token
    character = chr(int(token[2:], 16))
    return "\\" + character if character in r"\.^$*+?()[]{}|-&" else character


def may_explode(pattern: str) -> bool:
    """Whether it repeats a group that has a choice or a repeat, which can take a backtracking engine for ever."""
    tokens, choices = _TOKEN.findall(pattern), [False]
    for token, after in pairwise([*tokens, ""]):
        if token.startswith("("):
            choices.append(False)
        elif token == ")" and choices[1:]:
            if (inner := choices.pop()) and after[:1] in ("*", "+", "{"):
                return True
            choices[-1] |= inner
        elif token[0] in "|*+?{":
            choices[-1] = True
    return False


def require_valid(pattern: str) -> str:
    """Refuse what is no regular expression."""
    if len(pattern) > MAX_PATTERN:
        raise ValueError(f"it has over {MAX_PATTERN:,} characters; for a list, use accepted_values")
    if "\b" in pattern:
        raise ValueError(r"its \b has become a backspace; put it in single quotes, or in Python in a raw string")
    try:
        re.compile(translate(pattern, PYTHON))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is no regular expression: {getattr(error, 'msg', error)}") from None
    return pattern
