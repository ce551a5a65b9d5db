import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.file_checks import ANY, refusal, report

from dq_ledger import DQError, Ledger, evaluate_gate, profile, screen
from dq_ledger.airflow.wiring import recorded_name
from dq_ledger.base.names import asset_name
from dq_ledger.base.redact import source_address, without_secrets
from dq_ledger.lineage.naming import dataset_of

NOT_NULL = {"check": "not_null", "column": "id"}
LOGINS = [
    ("postgres://ann:hunter2@db/shop", "postgres://db/shop"),
    ("mysql://ann:p@ss/w:rd@db:3306/shop", "mysql://db:3306/shop"),
    ("s3://KEY:a/b+c@bucket/dq", "s3://bucket/dq"),
    ("postgres://ann:12345@db/shop", "postgres://db/shop"),
    ("postgresql://ann@server:hunter2@db/shop", "postgresql://db/shop"),
    ("postgresql://ann:correct horse@db/shop", "postgresql://db/shop"),
    ("postgresql://ann:12/ab@db/shop", "postgresql://db/shop"),
    ("https://ghp_token@host/f.csv", "https://host/f.csv"),
]
PLAIN = [
    "s3://lake/prices/token=BTC/",
    "s3://lake/day=2024-01-0?/secret=no/part-?.csv",
    "s3://lake/ann@example.com/10:00.csv",
    "abfss://container@account.dfs.core.windows.net/dq",
    "https://host:8080/reports/a@b.csv",
    "postgresql://[::1]:5432,db2:5433/shop",
    "postgresql:///shop?host=/run/postgresql&port=5433",
    "sqlite:////data/shop.db",
    "zip://a.csv::s3://bucket/all.zip",
    "/data/ann@example.com/a=1;b=2.csv",
    "token=BTC/prices.csv",
    "day=2024-01-01.csv",
    "exports/2024-01-01T10:00:00+00:00/my orders.csv",
    "conn:warehouse",
]


@pytest.mark.parametrize(("text", "left"), LOGINS + [(text, text) for text in PLAIN])
def test_a_login_is_left_out_and_a_path_is_not(text, left):
    assert source_address(text) == without_secrets(text) == asset_name(text) == left


@pytest.mark.parametrize(
    ("source", "address"),
    [
        ("host=h password=X dbname=shop", "host=h dbname=shop"),
        ("host=/run/pg password='a host=X'", "host=/run/pg"),
        ("password=X", "***"),
        ("Driver={ODBC 18};Server=h,1433;UID=u;PWD={a;Database=X}", "Server=h,1433"),
        ("jdbc:sqlserver://h:1433;user=u;password=X", "jdbc:sqlserver://h:1433"),
        ("postgresql:/u:X@h", "postgresql:/h"),
        ("postgresql//u:X@h", "***"),
        ("postgresql://u:X", "postgresql://***"),
        ("postgresql://u:X?Y@h/shop", "postgresql://***"),
        ("scott/X@orcl", "***"),
        ("u:X@tcp(h:3306)/shop", "***"),
        ('{"host": "h", "password": "X"}', "***"),
        ("postgresql://h:5432/shop?password=ab;X", "postgresql://h:5432/shop"),
        ("postgresql://h:5432/shop?password=a@X", "postgresql://h:5432/shop"),
        ("https://h/f.csv?code=X", "https://h/f.csv"),
        ("https://h/f.csv?X", "https://h/f.csv"),
        ("https://h/f.csv#X", "https://h/f.csv"),
        ("abfs://container/f.csv?sv=1&sig=X", "abfs://container/f.csv"),
        ("mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3DX", "mssql+pyodbc:///"),
    ],
)
def test_of_a_source_only_what_is_known_to_be_safe_is_kept(source, address):
    assert source_address(source) == address
    assert without_secrets(f"cannot read {source}: no", source) == f"cannot read {address}: no"


@given(
    st.text("Z/:@?#&; ='1", max_size=6),
    st.sampled_from(
        ["postgresql://u:Z{}Z@h/shop", "postgresql:/u:Z{}Z@h", "host=h password=Z{}Z", "https://h/f?c=Z{}Z"]
    ),
)
def test_no_part_of_any_password_is_kept(password, form):
    assert "Z" not in source_address(form.format(password))


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("403, url='https://h/f.csv?code=X'", "403, url='https://h/f.csv'"),
        ("no file at /data/postgresql:/u:X@h.", "no file at /data/postgresql:/h."),
        ("cannot read s3://bucket/f.csv: ask ann@example.com", None),
        ("no answer from postgresql://db:5432/shop as ann@example.com", None),
        ("give a URL such as s3://bucket/path, or one that starts with gs://", None),
    ],
)
def test_urls_in_an_error_are_cut_down_to_their_addresses(text, left):
    assert without_secrets(text) == (left or text)


@pytest.mark.parametrize(
    ("name", "recorded"),
    [
        ("https://h/export?region=eu&partition_key=1", None),
        ("host=h token=BTC", None),
        ("https://h/f.csv?sv=1&sig=a&X-Amz-Signature=b", "https://h/f.csv?sv=1&sig=***&X-Amz-Signature=***"),
        (
            "postgresql://db/shop?sslpassword=a;b&sslmode=require",
            "postgresql://db/shop?sslpassword=***&sslmode=require",
        ),
        ("sqlserver://h;password=a;database=shop", "sqlserver://h;password=***;database=shop"),
    ],
)
def test_an_asset_keeps_the_name_that_its_history_is_under(name, recorded):
    assert asset_name(name) == (recorded or name)


@pytest.mark.parametrize("source", ["host=h password=hunter2", "postgresql:/u:hunter2@h", "Server=h;PWD=hunter2"])
def test_a_connection_string_that_is_taken_for_a_file_is_in_no_message_or_dataset(source):
    assert "hunter2" not in refusal(source)
    assert "hunter2" not in repr(dataset_of(source, None))


@pytest.mark.parametrize(
    "form",
    ["https://h/f?code={}", "https://h/f?{}", "https://h/f?day=1;c={}", "https://h/f#c={}", "s3://b/f.csv?day=1&c={}"],
)
def test_a_query_in_an_assets_name_is_not_recorded(tmp_path, form):
    ledger, rows, (one, other) = Ledger(tmp_path), [{"id": 1}], (form.format(f"hunter{n}") for n in (1, 2))
    with pytest.raises(DQError, match="plain name"):
        report(rows, NOT_NULL, asset=one, ledger=ledger)
    with pytest.raises(DQError, match="plain name"):
        profile(rows, asset=one, ledger=ledger)
    with pytest.raises(DQError, match="plain name"):
        screen(rows, source=one, ledger=ledger)
    of_path = recorded_name(None, None, None, one)
    assert of_path != recorded_name(None, None, None, other)
    report(rows, NOT_NULL, asset=of_path, upstream=[other], ledger=ledger)
    assert evaluate_gate(of_path, ledger=ledger).open
    assert not any("hunter" in f"{path}{path.read_text()}" for path in tmp_path.rglob("*.jsonl"))


def test_an_asset_whose_history_is_under_a_name_with_a_query_keeps_it(tmp_path, monkeypatch):
    keys = {"asset": "https://h/f?shop=1", "ledger": Ledger(tmp_path)}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("dq_ledger.producers.run_context.with_safe_query", str)
        report([{"id": None}], NOT_NULL, **keys)
    assert not evaluate_gate(keys["asset"], ledger=keys["ledger"]).open
    report([{"id": 1}], NOT_NULL, whole=True, **keys)
    assert evaluate_gate(keys["asset"], ledger=keys["ledger"]).open


@pytest.mark.parametrize(
    "rest", ["127.0.0.1:1/d&password=hunter2", "127.0.0.1:1/d password=hunter2", "u:a@hunter2@127.0.0.1:1/d"]
)
def test_a_url_whose_password_would_be_taken_for_a_name_is_refused(rest):
    why = report(f"postgresql://{rest}", {"check": "row_count", **ANY}, table="t").unreachable
    assert "URL is unclear" in why and "hunter2" not in why
