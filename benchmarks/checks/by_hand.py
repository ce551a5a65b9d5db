"""Hand-written SQL. A plan is a list of queries, each of one row, whose columns are named after the rules.

The plans know what an expert would know of the data: which columns repeat, and which keys are dense.
"""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.checks.rulesets import LABELS, RULES, STATUSES

_AGGREGATES = {"row_count": "COUNT(*)", "min": "MIN({})", "max": "MAX({})", "mean": "AVG({})"}


def failing(rule, engine):
    """SQL that is true of the rows which fail. None if the rule is not about single rows."""
    column, low, high = rule.get("column"), rule.get("min"), rule.get("max")

    def found(pattern):
        return f"{column} ~ '{pattern}'" if engine == "postgres" else f"REGEXP_MATCHES({column}, '{pattern}')"

    match rule["check"]:
        case "not_null":
            return f"{column} IS NULL" + (f" AND {rule['where']}" if "where" in rule else "")
        case "not_blank":
            # Most cells are settled by their first character.
            return f"{column} IS NULL OR ({column} NOT BETWEEN '!' AND '~' AND NOT {found('[^[:space:]]')})"
        case "between":
            return f"{column} NOT BETWEEN {low!r} AND {high!r}"
        case "accepted_values":
            return f"{column} NOT IN {tuple(rule['values'])}"
        case "matches":
            return f"NOT {found(rule['pattern'])}"
        case "not_matches":
            return f"{column} LIKE '%{rule['pattern']}%'"  # The only pattern is plain text.
        case "length":
            # Counting bytes is free, and a character has at most four.
            size = f"OCTET_LENGTH({column})" if engine == "postgres" else f"STRLEN({column})"
            return f"{size} NOT BETWEEN {4 * low - 3} AND {high} AND LENGTH({column}) NOT BETWEEN {low} AND {high}"
        case "compare":
            return f"NOT {column} {rule['op']} {rule['other']}"
    return None


class Writer:
    """Writes queries for the rules that are named, and at last one for the rest."""

    def __init__(self, table, engine):
        self.table, self.engine, self.left = table, engine, {rule["name"]: rule for rule in RULES[table]}

    def _take(self, names):
        """A name may also be that of a column or a check, for all of its row checks."""
        chosen = [
            rule
            for rule in self.left.values()
            if rule["name"] in names or ({rule.get("column"), rule["check"]} & {*names} and failing(rule, self.engine))
        ]
        return [self.left.pop(rule["name"]) for rule in chosen]

    def _value(self, rule):
        column, check = rule.get("column"), rule["check"]
        if check in _AGGREGATES:
            return _AGGREGATES[check].format(column)
        if check == "distinct_count":
            return f"COUNT(DISTINCT {column})"
        if check == "unique":
            key = column or f"({', '.join(rule['columns'])})"
            return f"COUNT({column or '*'}) - COUNT(DISTINCT {key})"
        if self.engine == "postgres":
            return f"COUNT(*) FILTER (WHERE {failing(rule, self.engine)})"
        if check == "not_null" and "where" not in rule:
            return f"COUNT(*) - COUNT({column})"
        if check in ("not_blank", "length"):  # Only in a CASE does DuckDB stop at the first test that settles a row.
            return f"COUNT(CASE WHEN {failing(rule, self.engine)} THEN 1 END)"
        return f"COUNT_IF({failing(rule, self.engine)})"

    def _select(self, rules, where="true"):
        values = ", ".join(f"{self._value(rule)} AS {rule['name']}" for rule in rules)
        return f"SELECT {values} FROM {self.table} WHERE {where}"

    def scan(self, *names):
        """One pass over all rows."""
        return self._select(self._take(names))

    def rest(self):
        """One pass for all that has no query yet."""
        return self.scan(*self.left)

    def faults(self, *names):
        """Count among the rows that fail anything, which spares the others an aggregate for each rule."""
        rules = self._take(names)
        return self._select(rules, " OR ".join(f"({failing(rule, self.engine)})" for rule in rules))

    def values(self, column):
        """Test each of a column's values once."""
        rules = self._take([column, f"{column}_distinct_count"])
        counts = [
            (f"SUM(n) FILTER (WHERE {test})" if (test := failing(rule, self.engine)) else f"COUNT({column})")
            + f" AS {rule['name']}"
            for rule in rules
        ]
        return f"SELECT {', '.join(counts)} FROM (SELECT {column}, COUNT(*) AS n FROM {self.table} GROUP BY 1) t"

    def groups(self, name):
        """Repeats, by grouping."""
        [rule] = self._take([name])
        key = rule.get("columns") or [rule["column"]]
        present = " OR ".join(f"{column} IS NOT NULL" for column in key)
        repeated = f"SELECT COUNT(*) AS n FROM {self.table} WHERE {present} GROUP BY {', '.join(key)}"
        return f"SELECT SUM(n - 1) AS {name} FROM ({repeated} HAVING COUNT(*) > 1) t"

    def bitmap(self, column, greatest):
        """Repeats of an integer whose bounds are known."""
        [rule] = self._take([f"{column}_unique"])
        surplus = f"COUNT({column}) - BIT_COUNT(BITSTRING_AGG({column}, 0, {greatest}))"
        return f"SELECT {surplus} AS {rule['name']} FROM {self.table}"


def plans(table, engine, rows):
    """Each plan by its name. The first is plain, and gives the results that all others must have."""
    made = {}

    def plan(name, *steps):
        writer = Writer(table, engine)
        made[name] = [getattr(writer, step)(*arguments) for step, *arguments in steps] + [writer.rest()]

    plan("one scan")
    match table, engine:
        case "orders", "postgres":
            plan("in three", ("scan", "id_unique"), ("values", "sku"))
            row_checks = ("not_null", "between", "accepted_values", "matches", "length", "compare")
            plan("faults first", ("values", "sku"), ("faults", *row_checks))
        case "orders", "duckdb":
            few = [("values", column) for column in ("status", "country", "sku", "quantity")]
            plan("tuned", ("bitmap", "id", rows), *few)
        case "tickets", "postgres":
            keys = [("scan", "uid_unique", "trace_id_unique"), ("groups", "tenant_number_unique")]
            plan("tuned", *keys, ("values", "agent"), ("values", "version"))
        case "tickets", "duckdb":
            keys = [("scan", f"{key}_unique") for key in ("uid", "trace_id")] + [("groups", "tenant_number_unique")]
            few = [("faults", column) for column in (*LABELS, "field_09", "field_10")]
            plan("tuned", *keys, ("values", "agent"), ("values", "version"), *few)
    return made


def _named(cursor):
    return {column[0]: value or 0 for column, value in zip(cursor.description, cursor.fetchall()[0], strict=True)}


def on_postgres(url, queries, **_):
    """Each query on a connection of its own, all at once."""
    import psycopg

    def ask(query):
        with psycopg.connect(url.replace("+psycopg", ""), options="-c jit=off") as database:
            return _named(database.execute(query))

    def run():
        with ThreadPoolExecutor(len(queries)) as pool:
            return {name: value for answer in pool.map(ask, queries) for name, value in answer.items()}

    return run


def on_duckdb(path, table, queries, kept="VIEW", options="", **_):
    """One query after another, since each has all cores."""
    import duckdb

    def run():
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute(f"CREATE {kept} {table} AS FROM read_{path.rpartition('.')[2]}('{path}'{options})")
            return {name: value for query in queries for name, value in _named(database.execute(query)).items()}

    return run


def on_text(path, **_):
    """The few rules in one pass over a CSV file, of which each cell is read as text, and cast if it can be."""
    casts = "TRY_CAST(customer_id AS BIGINT) AS customer_id, TRY_CAST(price AS DOUBLE) AS price, status"
    [query] = plans("few", "duckdb", None)["one scan"]
    typed = query.replace("FROM few", f"FROM (SELECT {casts} FROM few)")
    return on_duckdb(path, "few", [typed], options=", all_varchar = true")


def on_polars(path, storage, **_):
    """The few rules as one lazy query, on S3."""
    import polars as pl

    options = {
        "aws_access_key_id": storage["key"],
        "aws_secret_access_key": storage["secret"],
        "aws_endpoint_url": storage["endpoint_url"],
        "aws_region": "us-east-1",
        "aws_allow_http": "true",
    }
    counts = {
        "customer_id_not_null": pl.col("customer_id").null_count(),
        "price_between": (~pl.col("price").is_between(0, 10_000)).sum(),
        "status_accepted_values": (~pl.col("status").is_in(STATUSES)).sum(),
    }
    return lambda: pl.scan_parquet(path, storage_options=options).select(**counts).collect().row(0, named=True)
