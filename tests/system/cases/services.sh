# shellcheck shell=bash
# service, under systemd and then as SysV scripts.

unit=/etc/systemd/system/demo.service
write_unit() {
    printf '[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=%s\nExecReload=/bin/touch /run/reloaded
[Install]\nWantedBy=multi-user.target\nAlias=other-name.service\n' "$1" >$unit
}

property() {
    systemctl show --value --property "$1" demo
}

# Applies a service that watches a state with changes.
watched() {
    printf 'poke: test.succeed_with_changes\ndemo:\n  service.running: [{watch: [poke]}, {reload: %s}]\n' "$1" >/srv/salt/watch.sls
    returns "$2" state.apply watch
}

returns false service.available demo
refuses 'not available' service.running name=demo
settled service.dead name=demo
write_unit '/bin/sleep 1000'
returns true service.available demo
converges service.running name=demo enable=True
prints active systemctl is-active demo
prints enabled systemctl is-enabled demo
settled service.running name=other-name enable=True
returns '"demo"' service.get_running

first=$(property MainPID)
watched True 'Service reloaded'
holds test -e /run/reloaded
prints "$first" property MainPID
write_unit '/bin/sleep 2000'
watched False 'Service restarted'
holds pgrep --full --exact '/bin/sleep 2000'
mkdir $unit.d && printf '[Service]\nNice=7\n' >$unit.d/nice.conf
watched False 'Service restarted'
prints 7 property Nice

converges service.disabled name=demo
first=$(property MainPID)
printf 'poke: test.succeed_with_changes\ndemo:\n  service.running: [{watch: [poke]}, {enable: True}]\n' >/srv/salt/watch.sls
returns 'has been enabled' state.apply watch
holds test "$first" != "$(property MainPID)"
converges service.disabled name=demo

printf '[Service]\nExecStart=/bin/true\n[Install]\nAlso=demo.service\n' >/etc/systemd/system/pointer.service
converges service.enabled name=pointer
prints enabled systemctl is-enabled demo
converges service.disabled name=pointer
ln -s demo.service /etc/systemd/system/nickname.service
converges service.enabled name=nickname
prints enabled systemctl is-enabled demo
converges service.dead name=demo enable=False
prints inactive systemctl is-active demo
settled service.running name=systemd-journald enable=True
write_unit /bin/false
sed -i 's/^\[Service\]/&\nType=oneshot/' $unit
refuses 'failed to start' service.running name=demo
refuses "must not hold '*'" service.dead name='dem*'
write_unit '/bin/sh -c "test ! -e /run/fault && sleep 1000"'
converges service.running name=demo
touch /run/fault
printf 'poke: test.succeed_with_changes\ndemo:\n  service.running: [{watch: [poke]}, {init_delay: 2}]\n' >/srv/salt/watch.sls
holds not call state.apply watch

converges service.masked name=cron
prints masked systemctl is-enabled cron
refuses masked service.running name=cron
converges service.unmasked name=cron
call service.mask cron
converges service.running name=cron unmask=True
converges service.dead name=cron

cat >/etc/init.d/legacy <<'END'
#!/bin/sh
### BEGIN INIT INFO
# Provides:          legacy
# Required-Start:
# Required-Stop:
# Default-Start:     2 3 4 5
# Default-Stop:      0 1 6
### END INIT INFO
daemon() { start-stop-daemon --pidfile /run/legacy.pid "$@"; }
case $1 in
start) daemon --start --background --make-pidfile --exec /bin/sleep -- 3000 ;;
stop) daemon --stop --retry 5 --remove-pidfile ;;
status) daemon --status ;;
esac
END
chmod +x /etc/init.d/legacy
converges service.running name=legacy enable=True
converges service.dead name=legacy enable=False

# A run asks systemd once about all its services, and again after anything may have changed.
for name in one two; do
    printf '[Service]\nExecStart=/bin/sleep 3001\n[Install]\nWantedBy=multi-user.target\n' \
        >/etc/systemd/system/$name.service
done
printf '#!/bin/sh\necho "$*" >>/run/asked\nexec /usr/bin/systemctl "$@"\n' >/usr/local/sbin/systemctl
chmod +x /usr/local/sbin/systemctl
running='{service.running: [enable: true]}'
echo "{one: $running, two: $running}" >/srv/salt/both.sls
echo "{one: $running, stop: {test.nop: [unless: systemctl stop two]}, two: $running}" >/srv/salt/stopped.sls
returns 'Service two has been enabled' state.apply both
rm /run/asked
returns 'The service two is already running' state.apply both
prints 1 grep -c -e show -e is-enabled /run/asked
returns '{"two": true}' state.apply stopped
rm /etc/systemd/system/multi-user.target.wants/two.service
returns 'Service two has been enabled' state.apply both
rm /usr/local/sbin/systemctl
hash -r
systemctl disable --quiet --now one two

# With systemd's sign out of sight and an inittab in place, this is a SysV system.
mount -t tmpfs hidden /run/systemd
touch /etc/inittab
converges service.running name=legacy enable=True
holds test -L /etc/rc2.d/S01legacy
returns true service.status legacy sig='sleep 300[0]'
converges service.dead name=legacy enable=False
holds not test -L /etc/rc2.d/S01legacy
holds not pgrep --full 'sleep 3000'
rm /etc/inittab
returns OFFLINE state.single service.running name=cron
call service.disable demo
ln -sf demo.service /etc/systemd/system/nickname.service
converges service.enabled name=nickname
holds test -L /etc/systemd/system/multi-user.target.wants/demo.service
rm -r $unit $unit.d
umount /run/systemd
