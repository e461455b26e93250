# shellcheck shell=bash
# host, sysctl, timezone, locale, alternatives, mount, blockdev, keyboard and apache.

printf '# kept\n127.0.0.1   localhost\n10.0.0.9 db old # note' >/etc/hosts
converges host.present name=db ip='[10.0.0.1, "fd00::1"]' clean=True
prints $'# kept\n127.0.0.1   localhost\n10.0.0.9\t\told\t\t# note\n10.0.0.1\t\tdb\nfd00::1\t\tdb' cat /etc/hosts
converges host.present name=cache ip=10.0.0.1 comment=both
converges host.only name=10.0.0.9 hostnames='[a, b]'
converges host.absent name=db ip=10.0.0.1
prints '10.0.0.1        cache' getent hosts 10.0.0.1
refuses 'Invalid IP' host.present name=db ip=10.0.0
refuses 'white space' host.present name='"a\n10.0.0.2 b"' ip=10.0.0.1

converges sysctl.present name=net.ipv4.ip_default_ttl value=77
converges sysctl.present name=net.ipv4.ip_local_port_range value='20000 30000'
converges sysctl.present name=net.ipv4.ip_default_ttl value=78
prints 78 sysctl -n net.ipv4.ip_default_ttl
prints $'net.ipv4.ip_default_ttl = 78\nnet.ipv4.ip_local_port_range = 20000 30000' cat /etc/sysctl.d/99-salt.conf
converges sysctl.present name=net.ipv4.ip_local_reserved_ports value=7001,7002,7003
converges sysctl.present name=net.ipv4.route.flush value=1
refuses 'Invalid argument' sysctl.present name=net.ipv4.ip_default_ttl value=9999
refuses 'does not exist' sysctl.present name=net.nothing value=1
refuses 'not the name' sysctl.present name=net/../../../etc/hosts value=1

converges timezone.system name=Asia/Kolkata
prints +0530 date +%z
converges timezone.system name=Asia/Kolkata utc=False
returns localtime timezone.get_hwclock
converges timezone.system name=Etc/UTC
refuses 'no time zone' timezone.system name=Mars/Olympus

converges locale.present name=da_DK
prints ISO-8859-1 env LC_ALL=da_DK locale charmap
converges locale.system name=da_DK
holds grep -qx LANG=da_DK /etc/default/locale
refuses 'check its spelling' locale.present name=xx_XX.UTF-8

converges alternatives.install name=greet link=/usr/local/bin/greet path=/bin/true priority=20
converges alternatives.install name=greet link=/usr/local/bin/greet path=/bin/false priority=10
converges alternatives.set name=greet path=/bin/false
holds not greet
converges alternatives.auto name=greet
holds greet
converges alternatives.remove name=greet path=/bin/true

point='/mnt/ram disk'
converges mount.mounted name="$point" device=tmpfs fstype=tmpfs opts=size=1m,nofail mkmnt=True
converges mount.mounted name="$point" device=tmpfs fstype=tmpfs opts='[size=2m, noexec]'
prints 2M findmnt --noheadings --raw --output SIZE "$point"
prints size=2m,noexec findmnt --fstab --noheadings --output OPTIONS "$point"
refuses 'could stop a boot' mount.mounted name="$point" device=tmpfs fstype=tmpfs opts=size=2m,noatme
refuses 'could stop a boot' mount.fstab_present name=tmpfs fs_file="$point" fs_vfstype=tmpfs fs_mntops=mode=x
refuses 'could stop a boot' mount.mounted name=/mnt/later device=tmpfs fstype=tmfps mount=False
converges mount.mounted name="$point" device=tmpfs fstype=tmpfs opts=size=2m,mode=700
converges mount.mounted name=/mnt/view device="$point" fstype=none opts=bind,ro mkmnt=True persist=False
holds not touch /mnt/view/file
refuses 'exited with code' mount.mounted name=/mnt device=/dev/none fstype=ext4
refuses 'exited with code' mount.mounted name=/mnt device=/dev/none fstype=ext4 opts=nofail
converges mount.fstab_present name=/dev/none fs_file=/mnt fs_vfstype=ext4 fs_mntops=nofail
converges mount.unmounted name=/mnt/view
converges mount.unmounted name="$point" persist=True
holds not grep -q ram /etc/fstab

disk=/srv/disk.img
truncate --size 8M $disk
converges blockdev.formatted name=$disk lazy_itable_init=True
prints ext4 blkid --output value --match-tag TYPE $disk
refuses 'holds ext4' blockdev.formatted name=$disk fs_type=vfat
converges blockdev.formatted name=$disk fs_type=vfat fat=12 force=True
refuses 'cannot read' blockdev.formatted name=/dev/missing

printf 'XKBMODEL="pc105"\nXKBLAYOUT="us"\n' >/etc/default/keyboard
converges keyboard.system name=gb
prints $'XKBMODEL="pc105"\nXKBLAYOUT="gb"' cat /etc/default/keyboard
refuses 'must not hold' keyboard.system name='a"b'

converges apache_module.enabled name=rewrite
converges apache_module.disabled name=autoindex
converges apache_site.disabled name=000-default.conf
converges apache_conf.disabled name=charset
converges apache_conf.enabled name=charset
refuses 'does not exist' apache_site.enabled name=nowhere
