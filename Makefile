# Each target builds the environment that it needs. PYTHON must be 3.11 or newer.
PYTHON ?= python3

.PHONY: demo test test-services test-warehouses lint generated docs bench

demo: .venv-demo/installed
	.venv-demo/bin/python -m examples.demo

test: .venv/installed
	.venv/bin/pytest -m "not service" --numprocesses auto --maxprocesses 4 --dist loadfile -q

# Runs two commands at once, and fails if either does.
both = $(1) & $(2); second=$$?; wait $$! && exit $$second

# These need the servers that .ci/run starts. Those that wait for a scheduler run beside the others.
SERVICE_TESTS = .venv/bin/pytest -m "service and not warehouse" -q --durations 10
SCHEDULED = tests/scheduler tests/web
test-services: .venv/installed
	$(call both,$(SERVICE_TESTS) $(SCHEDULED),$(SERVICE_TESTS) $(SCHEDULED:%=--ignore %))

# The warehouses' providers would slow each start of Airflow, so these have an environment of their own.
WAREHOUSE_TESTS = .venv-warehouses/bin/pytest -m warehouse tests/engine -q --durations 10
test-warehouses: .venv-warehouses/installed
	$(call both,$(WAREHOUSE_TESTS) -k trino,$(WAREHOUSE_TESTS) -k "not trino")

.venv-warehouses/installed: .venv/installed .ci/services/warehouses.txt
	.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .venv-warehouses
	.venv/bin/uv pip install --quiet --python .venv-warehouses/bin/python --editable ".[dev]" \
		--requirements .ci/services/warehouses.txt --excludes .ci/services/warehouses-unused.txt
	touch $@

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

generated: .venv/installed
	.venv/bin/python -m dq_ledger.rules.reference > docs/checks.md
	.venv/bin/python -m dq_ledger.authoring.skill.generate

docs: .venv/installed
	.venv/bin/mkdocs build

bench: .venv/installed
	.venv/bin/python -m benchmarks

.venv/installed: EXTRA = dev
.venv-demo/installed: EXTRA = demo,duckdb
%/installed: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet uv
	$*/bin/uv pip install --quiet --compile-bytecode --python $*/bin/python --editable ".[$(EXTRA)]"
	$*/bin/python -m compileall -q src
	touch $@
