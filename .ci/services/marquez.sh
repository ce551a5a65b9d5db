#!/usr/bin/env bash
# Marquez's own server on loopback, for the service tests. It needs Java 17, Maven, psql and a running Postgres.
#
#   export DQ_TEST_MARQUEZ_URL=$(.ci/services/marquez.sh start FOLDER POSTGRES_PORT [PORT])
#   .ci/services/marquez.sh stop FOLDER
#
# It takes PORT and PORT+1, and makes the database dq_test_marquez anew, as $PGUSER (postgres) with $PGPASSWORD.
set -euo pipefail
usage="usage: marquez.sh start FOLDER POSTGRES_PORT [PORT] | stop FOLDER"
folder=$(realpath -m "${2:?$usage}")
postgres_port=${3:-}
port=${4:-15000}
user=${PGUSER:-postgres}
database=dq_test_marquez
source "$(dirname "$0")/server.sh"

fetch() {
    # The server's POM also names Marquez's Java client, which not every repository has and the tests do without.
    cat >"$folder/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>marquez-server</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>io.github.marquezproject</groupId><artifactId>marquez-api</artifactId><version>0.50.0</version>
    <exclusions><exclusion>
      <groupId>io.github.marquezproject</groupId><artifactId>marquez-java</artifactId>
    </exclusion></exclusions>
  </dependency></dependencies>
</project>
POM
    mvn -B -q -f "$folder/pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=fetched >&2
    mv "$folder/fetched" "$folder/lib"
}

start() {
    : "${postgres_port:?$usage}"
    mkdir -p "$folder"
    [ -d "$folder/lib" ] || fetch
    psql -q -h 127.0.0.1 -p "$postgres_port" -U "$user" -d postgres \
        -c "DROP DATABASE IF EXISTS $database WITH (FORCE)" -c "CREATE DATABASE $database" >&2
    cat >"$folder/config.yml" <<CONFIG
server:
  applicationConnectors: [{type: http, bindHost: 127.0.0.1, port: $port, httpCompliance: RFC7230_LEGACY}]
  adminConnectors: [{type: http, bindHost: 127.0.0.1, port: $((port + 1))}]
db:
  driverClass: org.postgresql.Driver
  url: jdbc:postgresql://127.0.0.1:$postgres_port/$database
  user: "$user"
  password: "${PGPASSWORD:-}"
migrateOnStartup: true
graphql: {enabled: false}
search: {enabled: false}
logging: {level: WARN}
CONFIG
    launch java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC -cp "$folder/lib/*" \
        marquez.MarquezApp server "$folder/config.yml"
    wait_until curl -fs --noproxy '*' -m 10 -o /dev/null "http://127.0.0.1:$port/api/v1/namespaces"
    echo "http://127.0.0.1:$port"
}

case $1 in
    start | stop) "$1" ;;
    *) echo "$usage" >&2 && exit 2 ;;
esac
