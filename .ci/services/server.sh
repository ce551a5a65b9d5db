# What the scripts that start a server share. Each sets $folder, where the server's log and pid are kept, and sources this.

stop() {
    if [ -f "$folder/pid" ]; then kill -9 "$(cat "$folder/pid")" 2>/dev/null || true; fi
    rm -f "$folder/pid"
}

# launch COMMAND...: starts the server. It keeps none of our output open, or whoever captures that would wait for ever.
launch() {
    "$@" >"$folder/log" 2>&1 &
    echo $! >"$folder/pid"
}

# listens PORT
listens() { (exec 3<>"/dev/tcp/127.0.0.1/$1"); }

# wait_until COMMAND...: tries it for five minutes. If the server dies or never answers, shows its log, and fails.
wait_until() {
    for _ in $(seq 600); do
        kill -0 "$(cat "$folder/pid")" || break
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 0.5
    done
    tail -n 30 "$folder/log" >&2
    stop
    return 1
}
