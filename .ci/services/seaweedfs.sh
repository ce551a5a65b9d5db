#!/usr/bin/env bash
# An S3 server on loopback, for the service tests and the benchmarks. Its key and its secret are both "dummy".
#
#   export DQ_TEST_S3_ENDPOINT=$(.ci/services/seaweedfs.sh start FOLDER [PORT])
#   .ci/services/seaweedfs.sh stop FOLDER
#
# It takes PORT to PORT+3, and the same plus 10000. $WEED names a binary; without it, micromamba installs one in FOLDER.
set -euo pipefail
folder=$(realpath -m "${2:?usage: seaweedfs.sh start|stop FOLDER [PORT]}")
port=${3:-18333}
source "$(dirname "$0")/server.sh"

start() {
    local weed=${WEED:-$folder/env/bin/weed} endpoint=http://127.0.0.1:$port
    [ -x "$weed" ] || micromamba create -q -y -p "$folder/env" -c conda-forge seaweedfs >&2
    mkdir -p "$folder/data"
    echo '{"identities": [{"name": "tests", "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}],
           "actions": ["Admin", "Read", "List", "Write"]}]}' >"$folder/s3.json"
    # Each bucket takes volumes of its own: one at a time is enough.
    WEED_MASTER_VOLUME_GROWTH_COPY_1=1 launch "$weed" server -dir="$folder/data" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
        -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=1000 \
        -s3 -s3.config="$folder/s3.json" -s3.port="$port" -s3.port.iceberg=0 \
        -master.port=$((port + 1)) -volume.port=$((port + 2)) -filer.port=$((port + 3))
    wait_until listens "$port"
    echo "$endpoint"
}

case $1 in
    start) start ;;
    stop) stop && rm -rf "$folder/data" ;;
    *) echo "usage: seaweedfs.sh start|stop FOLDER [PORT]" >&2 && exit 2 ;;
esac
