#!/usr/bin/env bash
# Another tool in an environment of its own, for tests and benchmarks. It needs uv, and prints the environment's python.
#
#   export DQ_TEST_GX_PYTHON=$(.ci/services/peer.sh gx FOLDER)
#   export DQ_TEST_DBT_PYTHON=$(.ci/services/peer.sh dbt FOLDER)
#
# It runs no tool. tests/support/peers.py and benchmarks/checks/race.py do, with their telemetry off.
set -euo pipefail
usage="usage: peer.sh gx|dbt|datacontract|soda|pandera|pointblank|reladiff FOLDER"
folder=$(realpath -m "${2:?$usage}")

case $1 in
    gx) packages=("great-expectations>=1.25,<2") ;;
    # From 1.12, installing dbt downloads a binary from outside the package index.
    dbt) packages=("dbt-core>=1.10.5,<1.12" dbt-duckdb) ;;
    datacontract) packages=("datacontract-cli==1.2.8") ;;
    soda) packages=("soda-postgres==4.28.0") ;;
    pandera) packages=("pandera[polars]==0.37.1" "polars==2.2.0") ;;
    # It imports importlib_resources without declaring it.
    pointblank) packages=("pointblank==1.1.1" "polars==2.2.0" pyarrow importlib_resources) ;;
    reladiff) packages=("reladiff==0.6.0" psycopg2-binary) ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac

uv venv --quiet --allow-existing --python 3.11 "$folder" >&2
uv pip install --quiet --compile-bytecode --python "$folder/bin/python" "${packages[@]}" >&2
echo "$folder/bin/python"
