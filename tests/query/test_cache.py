import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.histories import record, results
from support.s3 import bucket, proxy  # noqa: F401
from support.views import Counting, column, file_of, positions

from dq_ledger import connect
from dq_ledger.query import cache, parts, status
from dq_ledger.query.connection import Views
from dq_ledger.query.segments import compact


def add(ledger, count, asset="orders"):
    for _ in range(count):
        record(ledger, os.urandom(4).hex(), results(of=3), asset=asset)


def count(connection):
    return connection.sql("SELECT count(*) FROM rule_history").fetchall()[0][0]


@pytest.fixture
def tiny_parts(monkeypatch):
    monkeypatch.setattr(parts, "SMALL_ROWS", 4)
    monkeypatch.setattr(parts, "LARGE_ROWS", 20)


def test_catching_up_reads_the_head_and_what_is_new(ledger):
    add(ledger, 5)
    connect(ledger)
    add(ledger, 2)
    store = Counting(ledger)
    assert positions(ledger) == list(range(1, 8))
    assert [path[-7:] for path in store.reads] == ["5.jsonl", "6.jsonl", "7.jsonl"]


def test_long_lived_views_probe_each_chain_once_and_see_each_append(ledger):
    add(ledger, 2)
    views = Views(ledger)
    assert count(views.connection()) == 6
    store = Counting(ledger)
    views.connection()
    assert ([path[-7:] for path in store.reads], store.listings) == (["3.jsonl"], ["runs", "decisions", "waivers"])
    add(ledger, 1)
    add(ledger, 1, "users")
    assert count(views.connection()) == 12


def test_long_lived_views_look_for_damage_when_it_is_due(ledger):
    add(ledger, 1)
    views = Views(ledger, recheck_seconds=0)
    views.connection()
    add(ledger, 2)
    file_of(ledger, 2).unlink()
    views.connection()
    assert "is missing" in views.damage[0]


def test_threads_share_views_beside_a_writer(ledger):
    views = Views(ledger)

    def write_and_read(number):
        add(ledger, 1, f"a{number}")
        return views.connection().execute(f"SELECT count(*) FROM rule_history WHERE asset = 'a{number}'").fetchone()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write_and_read, range(8))) == [(3,)] * 8


def test_processes_share_a_cache(ledger):
    code = """if True:
        import sys
        from dq_ledger import Ledger, connect
        from support.histories import record
        for number in range(1, 4):
            record(Ledger(sys.argv[1]), f"r{number}", asset=sys.argv[2])
            found = connect(sys.argv[1]).execute(f"SELECT count(*) FROM task_runs WHERE asset = '{sys.argv[2]}'")
            assert found.fetchone() == (number,)
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    running = [subprocess.Popen([sys.executable, "-c", code, ledger.location, name], env=environment) for name in "abc"]
    assert [process.wait() for process in running] == [0, 0, 0]
    assert count(connect(ledger)) == 180


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "spoil",
    [
        shutil.rmtree,
        lambda folder: flip_a_byte(folder / cache.SNAPSHOT),
        lambda folder: flip_a_byte(next(folder.glob("results-*"))),
        lambda folder: next(folder.glob("executions-*")).unlink(),
        lambda folder: [path.write_bytes(b"") for path in folder.iterdir()],
    ],
)
def test_a_spoilt_cache_rebuilds_itself(ledger, spoil):
    add(ledger, 2)
    before = connect(ledger)
    spoil(cache.home_folder(ledger))
    assert count(connect(ledger)) == count(before) == 6


def test_the_cache_is_its_owners_alone(ledger, tmp_path, monkeypatch):
    home = tmp_path / "it's [a] position=1*"
    monkeypatch.setenv("XDG_CACHE_HOME", str(home))
    add(ledger, 1)
    assert positions(ledger) == [1]
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in home.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}
    assert (cache.home_folder(ledger) / cache.SNAPSHOT).exists()


def test_views_work_with_no_writable_home(ledger, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "file"))
    add(ledger, 2)
    assert positions(ledger) == [1, 2]


def test_parts_are_merged_under_an_open_connection(ledger, tiny_parts):
    add(ledger, 2)
    early, views = connect(ledger), Views(ledger)
    for runs in range(3, 11):
        add(ledger, 1)
        assert count(views.connection()) == 3 * runs
    with cache.caught_up(ledger, cache.home_folder(ledger)) as snapshot:
        assert len(snapshot.parts_of("results")) <= 3
    assert count(early) == 6


def test_files_that_nothing_needs_are_deleted(ledger, tiny_parts):
    folder = cache.home_folder(ledger)
    for _ in range(5):
        add(ledger, 1)
        connect(ledger)
    (folder / "killed.tmp").touch()
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    for position in range(1, 5):
        file_of(ledger, position).unlink()
    with cache.caught_up(ledger, folder) as snapshot:
        assert [part.rows for part in snapshot.parts_of("results")] == [3]
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    add(ledger, 1, "users")
    with cache.caught_up(ledger, folder) as snapshot:
        kept = {"lock", cache.SNAPSHOT, status.ROWS, status.SOURCES, *(part.name for part in snapshot.parts)}
        assert {path.name for path in folder.iterdir()} == kept


@pytest.mark.service
def test_on_s3_catching_up_costs_the_assets_and_the_new_objects_not_the_history(bucket, proxy):
    writer, reader, assets = bucket.ledger(), bucket.ledger(proxy), ["a", "b", "c"]

    def requests():
        proxy.requests.clear()
        connect(reader)
        return len(proxy.requests)

    costs = []
    for history in (2, 30):
        for asset in assets:
            add(writer, history, asset)
        connect(reader)
        idle = requests()
        add(writer, 4, "a")
        costs.append((idle, requests()))
    assert costs[0] == costs[1] == (3 + 3 * len(assets), 3 + 3 * len(assets) + 4)

    compact(writer)
    shutil.rmtree(cache.home_folder(reader))
    # The manifests' listing, one manifest, and a segment for each of three tables.
    assert requests() == idle + 5
    assert column(reader, "SELECT count(*) FROM runs") == [104]


def test_the_kept_status_is_the_one_that_is_worked_out_anew(ledger):
    views = Views(ledger, recheck_seconds=0)

    def statuses():
        found = []
        for connection in (views.connection(), connect(ledger)):
            anew = connection.sql("FROM stored.status_of(NULL) ORDER BY asset").fetchall()
            assert connection.sql("FROM stored.status ORDER BY asset").fetchall() == anew
            found = connection.sql("SELECT asset, status FROM asset_status ORDER BY asset").fetchall()
        return found

    record(ledger, "r1", asset="a")
    record(ledger, "r1", asset="it's\0b")
    assert statuses() == [("a", "pass"), ("it's\0b", "pass")]
    record(ledger, "r2", results(blocking=1), asset="it's\0b")
    assert statuses() == [("a", "pass"), ("it's\0b", "blocked")]
    flip_a_byte(cache.home_folder(ledger) / status.ROWS)
    assert statuses() == [("a", "pass"), ("it's\0b", "blocked")]
    shutil.rmtree(file_of(ledger, 1, "a").parent.parent)
    assert statuses() == [("it's\0b", "blocked")]


def test_catching_up_opens_no_second_database_and_leaves_nothing_in_the_first(ledger, monkeypatch):
    record(ledger, "r1")
    views = Views(ledger)
    views.connection()
    monkeypatch.delattr("duckdb.connect")
    record(ledger, "r2")
    connection = views.connection()
    assert connection.sql("SELECT run_id FROM runs ORDER BY 1").fetchall() == [("r1",), ("r2",)]
    assert connection.sql("SELECT database_name FROM duckdb_databases").fetchall() == [("memory",)]
