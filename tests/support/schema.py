"""A shop's schema for projects: three tables that get a load each day, and five that are small and replaced."""

import random
from datetime import UTC, datetime, timedelta

from sqlalchemy import create_engine, text

FACTS, DIMENSIONS = ("orders", "payments", "shipments"), ("carriers", "customers", "products", "regions", "stores")


class Schema:
    """The tables, with 20 days' loads up to `last` days ago."""

    def __init__(self, url, schema=None, last=2):
        self.url, self.prefix, self.random = url, f"{schema}." if schema else "", random.Random(1)
        if schema:
            self.execute(f"CREATE SCHEMA {schema}")
        for name in DIMENSIONS:
            rows = ", ".join(f"({n}, '{name} {n}')" for n in range(1, 41))
            self.execute(f"CREATE TABLE @{name} (id INTEGER, name TEXT)", f"INSERT INTO @{name} VALUES {rows}")
        for name in FACTS:
            self.execute(f"CREATE TABLE @{name} (id INTEGER, day DATE, customer_id INTEGER, amount FLOAT)")
            self.execute(*(self.load(name, ago) for ago in range(last + 19, last - 1, -1)))

    def load(self, name, ago, factor=1):
        """The statement that loads the day so many days ago."""
        day, draw = datetime.now(UTC).date() - timedelta(ago), self.random
        rows = (
            f"({(100 - ago) * 1000 + n}, '{day}', {draw.randint(1, 40)}, {draw.uniform(10, 90) * factor:.2f})"
            for n in range(draw.randint(190, 210))
        )
        return f"INSERT INTO {self.prefix}{name} VALUES {', '.join(rows)}"

    def execute(self, *statements):
        engine = create_engine(self.url)
        with engine.begin() as connection:
            for statement in statements:
                connection.execute(text(statement.replace("@", self.prefix)))
        engine.dispose()
