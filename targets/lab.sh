# shellcheck shell=bash
# A master and its agents in a temporary folder, on loopback. Sourced by the checks.

lab=$(mktemp -d)
port=$((20000 + RANDOM % 10000))
daemons=()

close_lab() {
    local status=$?
    if ((status != 0)); then
        tail -n 20 "$lab"/*.log >&2 || true
    fi
    if ((${#daemons[@]} > 0)); then
        kill "${daemons[@]}" 2>/dev/null || true
        wait "${daemons[@]}" || true
    fi
    rm -rf "$lab"
}
trap close_lab EXIT

fail() {
    echo "$0: $*" >&2
    exit 1
}

# eventually COMMAND...: repeats it until it succeeds, for up to two minutes.
eventually() {
    local deadline=$((SECONDS + 120))
    until "$@" >"$lab/last-try.log" 2>&1; do
        ((SECONDS < deadline)) || fail "never succeeded: $*"
        sleep 0.2
    done
}

# start_daemon NAME COMMAND...: leaves its process id in $!.
start_daemon() {
    "${@:2}" >"$lab/$1.log" 2>&1 &
    daemons+=($!)
}

# start_master FOLDER: the one that holds the master and its commands.
start_master() {
    programs=$1
    mkdir -p "$lab/master/states" "$lab/master/pillar"
    cat >"$lab/master/master" <<CONFIG
root_dir: $lab/master
interface: 127.0.0.1
ret_port: $port
timeout: 120
file_roots: {base: [$lab/master/states]}
pillar_roots: {base: [$lab/master/pillar]}
CONFIG
    start_daemon master "$programs/pinch-master" -c "$lab/master"
    eventually operator pinch-key --list-all
}

# operator COMMAND ARGUMENT...: runs one of the master's commands.
operator() {
    "$programs/$1" -c "$lab/master" "${@:2}"
}

# enrol ID PROGRAM FOLDER [ADDRESS]: has PROGRAM save this master and a new token in the config FOLDER.
enrol() {
    local made
    made=$(operator pinch-key --create-token --ids "$1" --out=json)
    mkdir -p "$3"
    "$2" -c "$3" --join "${4:-127.0.0.1:$port}" --id "$1" >/dev/null \
        --finger "$(json_field master_finger <<<"$made")" --token "$(json_field token <<<"$made")"
}

json_field() {
    sed -n "s/.*\"$1\": \"\([^\"]*\)\".*/\1/p"
}

# start_agent ID PROGRAM [SETTING...]: returns once it answers, and leaves its process id in $!.
start_agent() {
    mkdir "$lab/$1"
    printf '%s\n' "root_dir: $lab/$1" "${@:3}" >"$lab/$1/minion"
    enrol "$1" "$2" "$lab/$1"
    start_daemon "$1" "$2" -c "$lab/$1"
    eventually operator pinch "$1" test.ping
}
