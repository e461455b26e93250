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

# The packaged ones are under test.
rm -f /usr/local/bin/pinch*

holds dpkg --install /test/cases/*.deb
prints $'enabled\nenabled' systemctl is-enabled pinch-agent pinch-master
holds systemd-analyze verify --man=no pinch-agent.service pinch-master.service
holds test -s /usr/share/man/man1/pinch-agent.1.gz -a -s /usr/share/bash-completion/completions/pinch
holds systemctl is-active pinch-master
holds not systemctl is-active pinch-agent

printf 'id: device\nmaster: 127.0.0.1\nacceptance_wait_time: 1\n' >/etc/pinch/minion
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
