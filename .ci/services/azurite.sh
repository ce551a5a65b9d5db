#!/usr/bin/env bash
# Microsoft's emulator of Azure Blob Storage on loopback. Its account is "tests", and its key "dummy" in base64.
#
#   export DQ_TEST_AZURE_ENDPOINT=$(.ci/services/azurite.sh start FOLDER [PORT])
#   .ci/services/azurite.sh stop FOLDER
#
# It needs micromamba, which installs Node.js in FOLDER.
set -euo pipefail
usage="usage: azurite.sh start|stop FOLDER [PORT]"
folder=$(realpath -m "${2:?$usage}")
port=${3:-18400}

stop() {
    if [ -f "$folder/pid" ]; then kill -9 "$(cat "$folder/pid")" 2>/dev/null || true; fi
    rm -f "$folder/pid"
}

start() {
    local server=$folder/node_modules/.bin/azurite-blob
    PATH=$folder/env/bin:$PATH
    [ -x "$folder/env/bin/node" ] || micromamba create -q -y -p "$folder/env" -c conda-forge "nodejs>=22" >&2
    [ -x "$server" ] || npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$folder" azurite@3.37.0 >&2
    AZURITE_ACCOUNTS=tests:ZHVtbXk= "$server" --blobHost 127.0.0.1 --blobPort "$port" --inMemoryPersistence \
        --disableTelemetry --skipApiVersionCheck --silent >"$folder/log" 2>&1 &
    echo $! >"$folder/pid"
    for _ in $(seq 240); do
        kill -0 "$(cat "$folder/pid")" || break
        if (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
            echo "http://127.0.0.1:$port"
            return
        fi
        sleep 0.5
    done
    tail "$folder/log" >&2
    stop
    return 1
}

case $1 in
    start | stop) "$1" ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
