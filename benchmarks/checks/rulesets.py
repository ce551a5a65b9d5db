"""The rules of the two tables, as plain values that every contender translates for itself."""

PACKS = [1, 2, 3, 4, 5, 6, 10, 12, 24]
STATUSES = ["new", "paid", "shipped", "delivered", "returned"]
COUNTRIES = ["AT", "BR", "CA", "DE", "ES", "FR", "GB", "IN", "IT", "JP", "NL", "US"]
EMAIL = "^[a-z0-9._]+@[a-z0-9.-]+[.][a-z]{2,}$"
MEASURES = ("row_count", "min", "max", "mean", "distinct_count")


def _rule(check, column=None, **keys):
    name = "_".join(filter(None, [column, *keys.get("columns", ()), check]))
    return {"name": name, "check": check, **({"column": column} if column else {}), **keys}


def _within(low, high):
    return {"geq_to": low, "leq_to": high}


_REQUIRED = "id customer_id status country email sku quantity price discount created_at"
ORDERS = [
    *(_rule("not_null", column) for column in _REQUIRED.split()),
    _rule("between", "id", min=1, max=1_000_000_000),
    _rule("between", "customer_id", min=1, max=1_000_000),
    _rule("between", "quantity", min=1, max=100),
    _rule("between", "price", min=0, max=10_000),
    _rule("between", "discount", min=0.0, max=0.9),
    _rule("between", "created_at", min="2020-01-01 00:00:00", max="2030-01-01 00:00:00"),
    _rule("accepted_values", "status", values=STATUSES),
    _rule("accepted_values", "country", values=COUNTRIES),
    _rule("accepted_values", "quantity", values=PACKS),
    _rule("matches", "email", pattern=EMAIL),
    _rule("matches", "sku", pattern="^[A-Z]{3}-[0-9]{5}$"),
    _rule("length", "email", min=6, max=64),
    _rule("length", "note", min=1, max=200),
    _rule("unique", "id"),
    _rule("compare", "shipped_at", op=">=", other="created_at"),
    _rule("row_count", condition=_within(1, 100_000_000)),
    _rule("min", "quantity", condition=_within(-10, 5)),
    _rule("max", "price", condition=_within(0, 100_000)),
    _rule("mean", "price", condition=_within(100, 400)),
    _rule("mean", "discount", condition=_within(0.1, 0.4)),
]

LABELS = {
    "state": ["open", "pending", "on hold", "solved", "closed"],
    "priority": ["low", "normal", "high", "urgent"],
    "channel": ["mail", "chat", "phone", "web form", "api"],
    "language": ["de", "en", "es", "fr", "ja", "pt"],
    "plan": ["free", "team", "business", "enterprise"],
    "queue": [f"queue {number:02d}" for number in range(60)],
}
FIELDS = [f"field_{number:02d}" for number in range(24)]
TICKETS = [
    _rule("unique", "uid"),
    _rule("unique", "trace_id"),
    _rule("unique", columns=["tenant", "number"]),
    *(_rule("not_null", column) for column in ("uid", "tenant", "number", "requester", "state", *FIELDS[:8])),
    *(_rule("accepted_values", column, values=values) for column, values in LABELS.items()),
    *(_rule("not_blank", column) for column in ("subject", "agent", *FIELDS[8:12])),
    _rule("matches", "uid", pattern="^[0-9a-f]{32}$"),
    _rule("matches", "requester", pattern=EMAIL),
    _rule("matches", "agent", pattern="^agent [0-9]+$"),
    _rule("matches", "version", pattern="^[0-9]+[.][0-9]+[.][0-9]+$"),
    _rule("not_matches", "body", pattern="<script"),
    *(_rule("length", column, min=2, max=120) for column in ("subject", *FIELDS[12:16])),
    _rule("length", "body", min=1, max=500),
    _rule("not_null", "resolution", where="state = 'solved'"),
    _rule("distinct_count", "agent", condition=_within(1, 5_000)),
    _rule("row_count", condition=_within(1, 100_000_000)),
]
# Rules on three of the orders' twelve columns.
FEW = [rule for rule in ORDERS if rule["name"] in ("customer_id_not_null", "price_between", "status_accepted_values")]
RULES = {"orders": ORDERS, "few": FEW, "tickets": TICKETS}
