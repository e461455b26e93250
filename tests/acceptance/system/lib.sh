# shellcheck shell=bash disable=SC2317 # The checks call these functions.
# Sourced by each check: private namespaces, a temporary folder and a masterless device.
# Usage: (as root) SCRIPT BINARIES. Exits 0 when the behaviour is right, 1 when wrong, 2 if it could not be set up.
set -u
if [[ -z ${INSIDE:-} ]]; then
    T=$(mktemp -d)
    INSIDE=1 T=$T unshare --mount --net --pid --fork --mount-proc --kill-child bash "$0" "$(realpath "$1")"
    rc=$?; rmdir "$T"; exit $rc
fi
B=$1; mount -t tmpfs -o mode=755 t "$T" && ip link set lo up && cd "$T" || exit 2
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
mkdir conf srv; printf 'id: dev\nfile_client: local\nroot_dir: %s/root\nfile_roots: {base: [%s/srv]}\n' "$T" "$T" >conf/minion
call() { "$B/pinch-call" -c "$T/conf" --local --out=json --out-indent=-1 "$@" 2>&1; }
right() { echo "RIGHT: $*"; exit 0; }
wrong() { echo "WRONG: $*"; exit 1; }
broken() { echo "SETUP FAILED: $*"; exit 2; }

# Adds master, agent, p and key.
use_fleet() {
    mkdir m pillar
    printf 'root_dir: %s/mroot\ninterface: 127.0.0.1\nfile_roots: {base: [%s/srv]}\npillar_roots: {base: [%s/pillar]}\n' "$T" "$T" "$T" >m/master
    until_() { local n=0; until "$@" >/dev/null 2>&1; do ((++n < 300)) || return 1; sleep 0.1; done; }
    master() { "$B/pinch-master" -c "$T/m" 2>master.log & until_ "$B/pinch-key" -c "$T/m" -L || broken "no master"; }
    agent() { # FOLDER ID [SETTINGS]
        mkdir -p "$1"; printf 'id: %s\nmaster: 127.0.0.1\nacceptance_wait_time: 1\nroot_dir: %s/%s/root\n%b' "$2" "$T" "$1" "${3:-}" >"$1/minion"
        "$B/pinch-agent" -c "$T/$1" 2>"$1/log" &
    }
    p() { "$B/pinch" -c "$T/m" --out=json --out-indent=-1 -t 60 "$@" 2>&1; }
    key() { "$B/pinch-key" -c "$T/m" "$@" 2>&1; }
}

# Throw-away layers over the system's folders, seen in this namespace alone.
use_overlays() {
    for d in etc var usr; do
        mkdir -p "up/$d" "wk/$d"
        mount -t overlay o -o "lowerdir=/$d,upperdir=$T/up/$d,workdir=$T/wk/$d" "/$d" || broken "no overlay on /$d"
    done
    mount -t tmpfs t /run || broken "no private /run"
}

# Makes a local folder the only apt source, and adds deb.
use_apt() {
    rm -rf /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/* /var/lib/apt/lists/*_*
    mkdir repo
    deb() { # NAME VERSION [POSTINST [CONTROL LINE]]
        mkdir -p "p/$1$2/DEBIAN" "p/$1$2/usr/share/$1"; echo "$2" >"p/$1$2/usr/share/$1/v"
        printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: t <t@t>\nDescription: t\n%b' "$1" "$2" "${4:-}" >"p/$1$2/DEBIAN/control"
        [[ -z ${3:-} ]] || { printf '#!/bin/sh\n%s\n' "$3" >"p/$1$2/DEBIAN/postinst"; chmod 755 "p/$1$2/DEBIAN/postinst"; }
        dpkg-deb -Znone -b "p/$1$2" "repo/$1_$2.deb" >/dev/null
        { dpkg-deb -f "repo/$1_$2.deb"; echo "Filename: ./$1_$2.deb"; echo "Size: $(stat -c %s "repo/$1_$2.deb")"
          echo "SHA256: $(sha256sum <"repo/$1_$2.deb" | cut -d' ' -f1)"; echo; } >>repo/Packages
    }
    echo "deb [trusted=yes] file:$T/repo ./" >/etc/apt/sources.list
}
