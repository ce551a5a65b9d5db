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

stop() {
    if [ -f "$folder/pid" ]; then kill -9 "$(cat "$folder/pid")" 2>/dev/null || true; fi
    rm -f "$folder/pid"
}

start() {
    local port=${4:-${ports[${name:?$usage}]}}
    mkdir -p "$folder"
    cd "$folder"
    PYTHONPATH=$root/tests "${WAREHOUSES_PYTHON:-$root/.venv-warehouses/bin/python}" \
        -m "support.warehouses.$name" "$port" >log 2>&1 &
    echo $! >pid
    for _ in $(seq 600); do
        kill -0 "$(cat pid)" || break
        if (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
            echo "$port"
            return
        fi
        sleep 0.5
    done
    tail -n 30 log >&2
    stop
    return 1
}

case $1 in
    start | stop) "$1" "$@" ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
