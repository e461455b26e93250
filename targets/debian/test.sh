# shellcheck shell=bash
# The life of the packages, under a real systemd in a throw-away root:
#
#     tests/system/run dist/TRIPLE targets/debian/test.sh dist/TRIPLE/*.deb

eventually() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

answers() {
    "$@" --timeout=60 --out=txt
}

has_key() {
    pinch-key --list-all | grep -x "$1"
}

main_pid() {
    systemctl show --property=MainPID --value pinch-agent
}

is_running() {
    cmp "$1" /usr/bin/pinch-agent && cmp "$1" "/proc/$(main_pid)/exe"
}

# offer TEXT: signs the installed agent, with that text appended, as the update.
offer() {
    cat /usr/bin/pinch-agent - <<<"$1" >"$offered"
    pinch-key --sign-update "$offered" --update-key /root/update.key
}

# The packaged ones are under test.
rm -f /usr/local/bin/pinch*

holds dpkg --install /test/cases/*.deb
prints $'enabled\nenabled' systemctl is-enabled pinch-agent pinch-master
holds systemd-analyze verify --man=no pinch-agent.service pinch-master.service
holds test -s /usr/share/man/man1/pinch-agent.1.gz -a -s /usr/share/bash-completion/completions/pinch
holds grep -q '^snow ' /usr/share/doc/pinch-agent/copyright
holds grep -q '^rusqlite ' /usr/share/doc/pinch-master/copyright
holds systemctl is-active pinch-master
holds not systemctl is-active pinch-agent

printf 'id: device\nmaster: 127.0.0.1\nacceptance_wait_time: 1\n' >/etc/pinch/minion
pinch-key --gen-update-key /root/update.key >>/etc/pinch/minion
holds systemctl start pinch-agent
holds eventually has_key device
holds pinch-key --yes --accept device
holds eventually pinch device test.ping
prints 'device: 42' answers pinch device cmd.run 'expr 6 \* 7'
echo '/etc/motd: {file.managed: [contents: hello]}' >/srv/salt/motd.sls
holds answers pinch device state.apply motd
prints hello cat /etc/motd

# A job outlives a restart and an upgrade of its agent.
before=$(main_pid)
prints 'device: survived' answers pinch device cmd.run 'systemctl restart pinch-agent && echo survived'
holds test "$(main_pid)" != "$before"
before=$(main_pid)
prints 'device: survived' answers pinch device cmd.run 'dpkg -i /test/cases/pinch-agent_*.deb >/dev/null && echo survived'
holds test "$(main_pid)" != "$before"

# A good update keeps the process that systemd watches, and is what the next start runs.
triple=$(pinch device agent.version --out=json | sed -n 's/.*"triple": "\(.*\)".*/\1/p')
offered=/srv/salt/pinch/$triple/pinch-agent
mkdir -p "${offered%/*}"
holds offer good
before=$(main_pid)
holds answers pinch device agent.update
prints "$before" main_pid
holds is_running "$offered"
holds systemctl restart pinch-agent
holds eventually pinch device test.ping
holds is_running "$offered"
cp "$offered" /root/good

# A bad one expects another master, by a file that is gone when systemd next starts the agent.
mkdir -p /etc/pinch/minion.d /etc/systemd/system/pinch-agent.service.d
printf 'master_finger: "%064d"\n' 1 >/etc/pinch/minion.d/astray.conf
printf '[Service]\nExecStartPre=rm -f /etc/pinch/minion.d/astray.conf\n' \
    >/etc/systemd/system/pinch-agent.service.d/astray.conf
systemctl daemon-reload
holds offer bad
holds not answers pinch device agent.update timeout=5
reported 'has not reached the master in 5 s; the old agent'
holds is_running /root/good
prints "$(main_pid)" pgrep -x pinch-agent

prints 'device: True' answers salt device test.ping
prints 'local: True' salt-call --out=txt test.ping
holds salt-key --list-all
prints active systemctl is-active salt-minion

holds systemctl disable pinch-agent
holds dpkg --install /test/cases/pinch-agent_*.deb
holds not systemctl is-enabled pinch-agent

holds dpkg --purge pinch-salt-names pinch-master
reported /var/lib/pinch/master
holds not systemctl is-active pinch-master
holds not test -L /etc/systemd/system/multi-user.target.wants/pinch-master.service
holds dpkg --install /test/cases/pinch-master_*.deb
holds eventually pinch device test.ping

holds dpkg --purge pinch-agent
holds not pgrep -x pinch-agent
holds not test -e /usr/bin/.pinch-update
