import os
import re
from contextlib import ExitStack
from functools import cache

import pytest
from support.engines import far_engine, service_url, spark_engine, url_engine
from support.warehouses.engines import GAPS, MARKS, WAREHOUSES, warehouse_engine

SERVICES = {"postgres": "DQ_TEST_POSTGRES_URL", "mariadb": "DQ_TEST_MARIADB_URL"}
ENGINES = ["sqlite", "duckdb", *(pytest.param(name, marks=pytest.mark.service) for name in (*SERVICES, "spark"))]
ENGINES += [pytest.param(name, marks=MARKS) for name in WAREHOUSES]


def pytest_collection_modifyitems(items):
    """Tests of sessions and of many rows or rules are not for emulators, which are slow and can stop no query."""
    wanted = re.compile("/conformance/(?!.*two_thousand)|/profiling/|test_quarantine|test_slices|test_warehouse")
    items[:] = [item for item in items if not item.get_closest_marker("warehouse") or wanted.search(item.nodeid)]


@pytest.fixture(scope="session")
def engines(tmp_path_factory):
    """Gives an engine by name, started when it is first asked for."""
    started = {}

    def start(name):
        folder = tmp_path_factory.mktemp(name)
        if name == "spark":
            return spark_engine(folder)
        if name in WAREHOUSES:
            return warehouse_engine(name)
        variable = SERVICES.get(name) or (name == "own" and "DQ_CONFORMANCE_URL")
        return url_engine(service_url(variable) if variable else f"{name}:///{folder}/tests.db")

    yield lambda name: started.get(name) or started.setdefault(name, start(name))
    for each in started.values():
        each.drop_tables()


@pytest.fixture(scope="session")
def far_engines(engines, tmp_path_factory):
    """Gives an engine by name whose sessions are on New York's time."""
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(far_engine(engines(name), tmp_path_factory.mktemp(name))))


@pytest.fixture(scope="session", params=["own"] if os.environ.get("DQ_CONFORMANCE_URL") else ENGINES)
def engine(request, engines):
    """Each engine in turn or, if DQ_CONFORMANCE_URL is set, only that one."""
    return engines(request.param)


@pytest.fixture(autouse=True)
def known_gap(request):
    """A test that an engine is known to fail must fail there, so that the list stays true."""
    given = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if reason := GAPS.get(str(given.get("engine") or given.get("name")), {}).get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.fixture
def sqlite(engines):
    return engines("sqlite")
