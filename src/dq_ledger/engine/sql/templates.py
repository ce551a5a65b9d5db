"""SQL that several dialects are built from."""


def in_full(text: str, group: str) -> str:
    """ISO 8601 text with a time, seconds, 6 decimals at most and a zone like +01:00. `group` starts a backreference."""
    steps = {"^(.{10})$": "@1T00:00", "^(.{16})($|[Z+-])": "@1:00@2", "([.][0-9]{6})[0-9]+": "@1"}
    steps |= {"(:.*[+-]..)$": "@1:00", "([+-]..)([0-9]{2})$": "@1:@2"}
    for pattern, replacement in steps.items():
        text = f"REGEXP_REPLACE({text}, '{pattern}', '{replacement.replace('@', group)}')"
    return f"REPLACE({text}, ' ', 'T')"


def zoned(text: str, group: str) -> str:
    """The text of `in_full` with a Z where it has no zone, so that the session's does not count."""
    return f"REGEXP_REPLACE({text}, '(T[0-9:.]*)$', '{group}1Z')"


UNCOLLATED_IN_FULL = in_full("COLLATE({x}, '')", r"\\")


def shortest(double: str, single: str, log: str = "LOG10") -> str:
    """A 32-bit float as the double with the fewest digits that it stands for, where its text has too few or many."""
    wide = f"CAST({{x}} AS {double})"
    tries = (f"ROUND({wide}, {digits - 1} - CAST(FLOOR({log}(ABS({wide}))) AS INTEGER))" for digits in (6, 7, 8))
    fitting = " ".join(f"WHEN CAST({each} AS {single}) = {{x}} THEN {each}" for each in tries)
    return f"CASE WHEN NOT ABS({wide}) BETWEEN 1e-20 AND 1e37 THEN {wide} {fitting} ELSE {wide} END"
