#!/usr/bin/env bash
# Debian's MariaDB on loopback, for the service tests.
#
#   export DQ_TEST_MARIADB_URL=$(.ci/services/mariadb.sh start FOLDER [PORT])
#   .ci/services/mariadb.sh stop FOLDER
set -euo pipefail
folder=$(realpath -m "${2:?usage: mariadb.sh start|stop FOLDER [PORT]}")
port=${3:-13306}
PATH=$PATH:/usr/sbin
source "$(dirname "$0")/server.sh"

start() {
    local server=(--no-defaults --datadir="$folder/data" --user="$(id -un)")
    mkdir -p "$folder"
    mariadb-install-db "${server[@]}" --auth-root-authentication-method=normal --skip-test-db >"$folder/log" 2>&1
    launch mariadbd "${server[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$folder/socket" \
        --character-set-server=utf8mb4 --innodb-flush-log-at-trx-commit=0
    wait_until mariadb --no-defaults --socket="$folder/socket" -u root -e "CREATE DATABASE dq"
    echo "mysql+pymysql://root@127.0.0.1:$port/dq"
}

case $1 in
    start) start ;;
    stop) stop && rm -rf "$folder/data" ;;
    *) echo "usage: mariadb.sh start|stop FOLDER [PORT]" >&2 && exit 2 ;;
esac
