"""Ordinary batches of orders, and the same with a fault."""

import random
from datetime import timedelta

from dq_ledger.base.times import now


def orders(count=200, seed=0):
    chance = random.Random(seed)
    return [
        {
            "id": seed * 100_000 + row,
            "amount": round(chance.uniform(5, 100), 2),
            "status": chance.choice(("open", "paid", "shipped")),
            "email": f"person{seed}.{row}@example.com",
            "created_at": (now() - timedelta(minutes=chance.randrange(1, 600))).isoformat(),
        }
        for row in range(count)
    ]


def spoiled(rows, field, value, count):
    """The rows, of which the last `count` have that value."""
    return rows[: len(rows) - count] + [{**row, field: value} for row in rows[len(rows) - count :]]


def raised(report):
    """Each issue's severity, by its kind and field."""
    return {
        f"{kind} {field}": each["severity"] for kind, found in report.issues.items() for field, each in found.items()
    }
