#!/usr/bin/env bash
# A Trino server on loopback, with its tables in memory. It needs Maven.
#
#   export DQ_TEST_TRINO_URL=$(.ci/services/trino.sh start FOLDER [PORT])
#   .ci/services/trino.sh stop FOLDER
#
# $TRINO_JAVA names a java of version 24 or 25; without it, micromamba installs one in FOLDER.
set -euo pipefail
usage="usage: trino.sh start FOLDER [PORT] | stop FOLDER"
folder=$(realpath -m "${2:?$usage}")
port=${3:-18080}
version=476
home=$folder/trino-server-core-$version
source "$(dirname "$0")/server.sh"

fetch() {
    for artifact in trino-server-core:$version:tar.gz trino-memory:$version:zip; do
        (cd "$folder" && mvn -B -q dependency:copy -Dartifact="io.trino:$artifact" -DoutputDirectory=. >&2)
    done
    tar -xzf "$folder/trino-server-core-$version.tar.gz" -C "$folder"
    # Each plugin costs time at the start, and the tests need only this one.
    rm -rf "$home/plugin"
    python3 -m zipfile -e "$folder/trino-memory-$version.zip" "$home/plugin"
}

start() {
    local java=${TRINO_JAVA:-$folder/env/bin/java}
    mkdir -p "$folder"
    [ -x "$java" ] || micromamba create -q -y -p "$folder/env" -c conda-forge openjdk=25 >&2
    [ -d "$home" ] || fetch
    mkdir -p "$home/etc/catalog"
    echo connector.name=memory >"$home/etc/catalog/memory.properties"
    cat >"$home/etc/config.properties" <<CONFIG
node.environment=tests
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port=$port
http-server.log.enabled=false
discovery.uri=http://127.0.0.1:$port
web-ui.enabled=false
task.concurrency=1
CONFIG
    cd "$home"
    # Not UTC, so that SQL which leans on the server's zone is found out.
    launch "$java" -Xmx3g -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseG1GC -Duser.timezone=Asia/Tokyo \
        -Djdk.attach.allowAttachSelf=true -Dconfig=etc/config.properties -cp "lib/*" \
        io.trino.server.TrinoServer
    wait_until grep -q "SERVER STARTED" "$folder/log"
    echo "trino://tests@127.0.0.1:$port/memory/default"
}

case $1 in
    start | stop) "$1" ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
