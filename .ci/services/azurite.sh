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
source "$(dirname "$0")/server.sh"

start() {
    local server=$folder/node_modules/.bin/azurite-blob
    PATH=$folder/env/bin:$PATH
    [ -x "$folder/env/bin/node" ] || micromamba create -q -y -p "$folder/env" -c conda-forge "nodejs>=22" >&2
    [ -x "$server" ] || npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$folder" azurite@3.37.0 >&2
    AZURITE_ACCOUNTS=tests:ZHVtbXk= launch "$server" --blobHost 127.0.0.1 --blobPort "$port" --inMemoryPersistence \
        --disableTelemetry --skipApiVersionCheck --silent
    wait_until listens "$port"
    echo "http://127.0.0.1:$port"
}

case $1 in
    start | stop) "$1" ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
