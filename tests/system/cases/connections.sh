# shellcheck shell=bash
# networkmanager and the host's name. A master runs in another network namespace, behind a cable.

# nmcli now and then prints a secret as empty.
setting() {
    for _ in {1..5}; do
        nmcli --show-secrets --escape no --get-values "$2" connection show "$1" >/run/setting
        grep -qx '' /run/setting || break
    done
    cat /run/setting
}

eventually() {
    for _ in {1..300}; do
        "$@" >/dev/null 2>&1 && return
        sleep 0.2
    done
    return 1
}

ip netns add far
ip link add cable type veth peer name plug netns far
ip -netns far address add 10.9.0.1/24 dev plug
ip -netns far link set plug up
systemctl start dbus NetworkManager
holds eventually nmcli device set cable managed yes

home=(networkmanager.present name=home type=wifi)
converges "${home[@]}" psk='open, sesame' priority=5 settings='{wifi.hidden: true}'
holds not grep -q sesame /run/applied
holds grep -qx 'psk=open, sesame' /etc/NetworkManager/system-connections/home.nmconnection
prints /etc/NetworkManager/system-connections/home.nmconnection grep -rl sesame /etc /root /tmp /run/NetworkManager
converges "${home[@]}" psk=other-words
# An nmcli that loses the secret once.
cat >/usr/local/bin/nmcli <<'SCRIPT'
#!/bin/sh
rm /usr/local/bin/nmcli
/usr/bin/nmcli "$@" | sed 's/\.psk:.*/.psk:/'
SCRIPT
chmod +x /usr/local/bin/nmcli
returns '"changes": {}' state.single "${home[@]}" psk=other-words
holds not test -e /usr/local/bin/nmcli
holds not call state.single "${home[@]}" psk=short priority=6
prints $'other-words\n5' setting home 802-11-wireless-security.psk,connection.autoconnect-priority
converges networkmanager.present name=modem type=gsm apn=internet username=me password=hush pin="'0012'" metric=700
prints $'internet\n0012' setting modem gsm.apn,gsm.pin
refuses 'another type' networkmanager.present name=modem type=ethernet
converges networkmanager.absent name=modem

wired=(networkmanager.present name=wired type=ethernet interface=cable)
converges "${wired[@]}" addresses=10.9.0.2/24 dns='[10.9.0.1, 10.9.0.3]' up=True settings='{ipv6.method: disabled}'
holds sh -c 'ip address show cable | grep -q 10.9.0.2/24'

mkdir -p /run/hub /run/device
printf 'root_dir: /run/hub/root\nauto_accept: true\n' >/run/hub/master
printf 'root_dir: /run/device/root\nmaster: 10.9.0.1\n' >/run/device/minion
hostname old-name && echo '127.0.1.1 old-name' >>/etc/hosts
ip netns exec far /test/pinch-master -c /run/hub 2>/run/hub/log &
master=$!
/test/pinch-agent -c /run/device 2>/run/device/log &
agent=$!
job() {
    /test/pinch -c /run/hub --timeout 300 --out=json old-name "$@" >/run/output 2>&1
}
holds eventually job test.ping

job state.single "${wired[@]}" addresses=10.9.0.4/24
reported 'was updated'
job state.single "${wired[@]}" addresses=10.8.0.2/24 timeout=5
reported 'The master did not answer'
holds grep -q 10.9.0.4/24 /etc/NetworkManager/system-connections/wired.nmconnection
job state.single networkmanager.absent name=wired timeout=5
reported 'The master did not answer'

job state.single network.system name=system hostname=new-name.example apply_hostname=True
reported 'The host is named'
prints new-name.example hostname
prints '127.0.1.1       new-name.example new-name' getent hosts new-name
prints '{"local": "old-name"}' pinch-call -c /run/device --local --out=json --out-indent=-1 grains.get id
settled network.system name=system hostname=new-name.example apply_hostname=True
refuses 'not a host name' network.system name=system hostname='a b'

kill $agent $master
systemctl stop NetworkManager
ip netns delete far
