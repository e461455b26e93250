# shellcheck shell=bash
# Runs each script in /test/cases, inside the container, and gives them their checks. Every check
# prints one line that starts with "ok" or "FAIL".

[[ -f /etc/systemd/system/tests.service ]] || { echo "this changes the system: start it through run" >&2; exit 2; }

verdict() {
    local status=$1 what=${2//$'\n'/ }
    if ((status == 0)); then
        echo "ok $what"
    else
        echo "FAIL ${case##*/}: $what"
        head -c 1500 /run/output | sed 's/^/    /'
        echo
    fi
}

call() {
    pinch-call --local --out=json --out-indent=-1 "$@" >/run/output 2>&1
}

said() {
    grep -qF -- "$1" /run/output
}

# Every file that a state here may change, with its inode and time.
snapshot() {
    find /etc /home /srv /opt /var/spool/cron /var/lib/dpkg/status /var/lib/apt/lists /var/cache/debconf \
        /usr/lib/locale -xdev ! -type d -printf '%p %i %C@\n' | cksum
}

# The state's whole life: foreseen and left undone, done, and then left alone with nothing written.
# What the second step returned stays for `reported`.
converges() {
    local before
    before=$(snapshot)
    call state.single "$@" test=True && said '"result": null' && [[ $(snapshot) == "$before" ]]
    verdict $? "$* is foreseen by test=True"
    call state.single "$@" && said '"result": true' && ! said '"changes": {}'
    verdict $? "$* changes something"
    cp /run/output /run/applied
    settled "$@"
    cp /run/applied /run/output
}

settled() {
    local before
    before=$(snapshot)
    call state.single "$@" && said '"result": true' && said '"changes": {}' && [[ $(snapshot) == "$before" ]]
    verdict $? "$* has nothing to do"
}

# The state fails with this text in its comment, and writes nothing.
refuses() {
    local text=$1 before
    shift
    before=$(snapshot)
    ! call state.single "$@" && said "$text" && [[ $(snapshot) == "$before" ]]
    verdict $? "$* is refused"
}

reported() {
    said "$1"
    verdict $? "the return holds $1"
}

returns() {
    local text=$1
    shift
    call "$@" && said "$text"
    verdict $? "$* returns $text"
}

holds() {
    "$@" >/run/output 2>&1
    verdict $? "$*"
}

not() {
    ! "$@"
}

prints() {
    local text=$1
    shift
    "$@" >/run/output 2>&1
    [[ $(</run/output) == "$text" ]]
    verdict $? "$* prints $text"
}

export HOME=/root
mkdir -p /srv/salt
for case in /test/cases/*.sh; do
    # shellcheck source=/dev/null
    (source "$case")
done
echo finished
