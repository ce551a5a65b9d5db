#!/usr/bin/env bash
# An emulated warehouse on loopback: one of the servers in tests/support/warehouses/. It prints its port.
#
#   make .venv-warehouses/installed
#   export DQ_TEST_BIGQUERY_PORT=$(.ci/services/emulator.sh start FOLDER bigquery [PORT])
#   export DQ_TEST_SNOWFLAKE_PORT=$(.ci/services/emulator.sh start FOLDER snowflake [PORT])
#   export DQ_TEST_CLICKHOUSE_PORT=$(.ci/services/emulator.sh start FOLDER clickhouse [PORT])
#   .ci/services/emulator.sh stop FOLDER
#
# Each needs a FOLDER of its own. $WAREHOUSES_PYTHON names another environment's python.
set -euo pipefail
usage="usage: emulator.sh start FOLDER bigquery|snowflake|clickhouse [PORT] | stop FOLDER"
folder=$(realpath -m "${2:?$usage}")
root=$(realpath "$(dirname "$0")/../..")
name=${3:-}
declare -A ports=([bigquery]=18081 [snowflake]=18082 [clickhouse]=18083)
source "$(dirname "$0")/server.sh"

start() {
    local port=${4:-${ports[${name:?$usage}]}}
    mkdir -p "$folder"
    cd "$folder"
    PYTHONPATH=$root/tests launch "${WAREHOUSES_PYTHON:-$root/.venv-warehouses/bin/python}" \
        -m "support.warehouses.$name" "$port"
    wait_until listens "$port"
    echo "$port"
}

case $1 in
    start | stop) "$1" "$@" ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
