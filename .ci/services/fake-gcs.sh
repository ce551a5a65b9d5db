#!/usr/bin/env bash
# fake-gcs-server, an emulator of Google Cloud Storage, on loopback. It asks for no credentials.
#
#   export DQ_TEST_GCS_ENDPOINT=$(.ci/services/fake-gcs.sh start FOLDER [PORT])
#   .ci/services/fake-gcs.sh stop FOLDER
#
# Neither Debian nor conda-forge has it, so it is built in FOLDER. Without Go, micromamba installs that there too.
set -euo pipefail
usage="usage: fake-gcs.sh start|stop FOLDER [PORT]"
folder=$(realpath -m "${2:?$usage}")
port=${3:-18410}
source "$(dirname "$0")/server.sh"

build() {
    PATH=$PATH:$folder/env/bin
    command -v go >/dev/null || micromamba create -q -y -p "$folder/env" -c conda-forge go-nocgo
    # Without optimisation and debugging symbols, it builds sooner.
    GOBIN=$folder CGO_ENABLED=0 go install -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' \
        github.com/fsouza/fake-gcs-server@v1.56.1
}

start() {
    mkdir -p "$folder"
    [ -x "$folder/fake-gcs-server" ] || build >"$folder/log" 2>&1 || { tail "$folder/log" >&2 && return 1; }
    launch "$folder/fake-gcs-server" -scheme http -host 127.0.0.1 -port "$port" -public-host "127.0.0.1:$port" \
        -backend memory -log-level error
    wait_until listens "$port"
    echo "http://127.0.0.1:$port"
}

case $1 in
    start | stop) "$1" ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
