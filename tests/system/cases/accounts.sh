# shellcheck shell=bash
# user, group, ssh_auth, ssh_known_hosts and cron.

shadow_field() {
    getent shadow "$1" | cut -d: -f"$2"
}

# Whether the system's own crypt accepts a user's password.
has_password() {
    perl -e 'exit(crypt($ARGV[0], $ARGV[1]) ne $ARGV[1])' "$2" "$(shadow_field "$1" 2)"
}

converges group.present name=crew gid=4000
converges group.present name=crew gid=4001
converges group.present name=solo gid=4002
converges user.present name=solo gid=solo groups='[solo]'
prints solo:x:4002: getent group solo
converges user.present name=solo gid=solo groups='[solo, audio]'
prints solo:x:4002: getent group solo
returns none cmd.run 'printenv XDG_RUNTIME_DIR || echo none' runas=solo
install -d -o solo "/run/user/$(id -u solo)"
returns "/run/user/$(id -u solo)" cmd.run 'printenv XDG_RUNTIME_DIR' runas=solo
converges user.present name=ann uid=4100 groups='[crew]' optional_groups='[audio, nowhere]' \
    shell=/bin/bash fullname='Änn Lee' password='open sesame' hash_password=True maxdays=90
holds not grep -q -e sesame -e '[$]6[$]' /run/applied
holds has_password ann 'open sesame'
prints 'ann audio crew' id -Gn ann
prints 90 shadow_field ann 5
returns '"fullname": "' user.info ann
returns '"ann"' user.list_users
converges user.present name=ann groups='[video]' remove_groups=False roomnumber=7
prints 'Änn Lee,7' sh -c 'getent passwd ann | cut -d: -f5'
converges user.present name=ann groups='[]'
prints ann id -Gn ann
settled user.present name=ann password=other hash_password=True enforce_password=False
converges user.present name=ann password='open sesame' hash_password=True password_lock=True
converges user.present name=ann password_lock=False expire=30000
converges user.present name=ann empty_password=True
refuses allow_uid_change user.present name=ann uid=4200
converges user.present name=ann uid=4200 gid=crew allow_uid_change=True allow_gid_change=True
converges user.present name=ann home=/home/lee persist_home=True
holds test -f /home/lee/.bashrc
refuses 'one line' user.present name=bob password='"x\nroot:y"'
refuses 'are not present' user.present name=bob groups='[nowhere]'
refuses "start with '-'" user.present name=-o
converges user.present name=bob system=True createhome=False password='*x'
converges user.present name=bob
converges group.present name=video addusers='[ann, bob]'
converges group.present name=video delusers='[ann]'
converges group.present name=video members='[ann]'
refuses 'no user nobody-yet' group.present name=video addusers='[nobody-yet]'
returns '"members": ["ann"]' group.info video
sed -i 's/^video:.*/&,gone,lost/' /etc/group /etc/gshadow
converges group.present name=video addusers='[bob]' delusers='[lost]'
returns '"members": ["ann", "gone", "bob"]' group.info video

# The old primary group is kept if it is listed, and otherwise left.
useradd --no-create-home --gid audio cyd
converges user.present name=cyd gid=video groups='[audio]' allow_gid_change=True
prints 'video audio' id -Gn cyd
usermod --append --groups video cyd
converges user.present name=cyd gid=audio groups='[]' allow_gid_change=True
prints audio id -Gn cyd

for name in one two; do
    ssh-keygen -q -t ed25519 -N '' -C "$name" -f "/run/$name"
done
one=$(cut -d' ' -f2 /run/one.pub) two=$(cut -d' ' -f2 /run/two.pub)
keys=/home/lee/.ssh/authorized_keys
converges ssh_auth.present name="$one" user=ann comment=laptop
prints "ssh-ed25519 $one laptop" cat $keys
prints $'ann 700\nann 600' stat -c '%U %a' "${keys%/*}" $keys
converges ssh_auth.present name="$one" user=ann options="['command=\"a, b\"', no-pty]"
cp /run/two.pub /srv/salt
converges ssh_auth.present name=team user=ann source=salt://two.pub
prints 2 sh -c "ssh-keygen -lf $keys | wc -l"
converges ssh_auth.manage name=only user=ann ssh_keys="['$(cat /run/two.pub)']"
converges ssh_auth.absent name="$two" user=ann
prints '' cat $keys
refuses 'one line' ssh_auth.present name="$one" user=ann comment="\"x\\nssh-ed25519 $two\""
converges ssh_auth.present name="$one" user=bob config=/etc/ssh/keys/%u
prints $'root 755\nbob 600' stat -c '%U %a' /etc/ssh/keys /etc/ssh/keys/bob

# A link in a home leads only where its user could write.
mkdir /etc/guarded && echo untouched >/etc/guarded/authorized_keys
ln -sf /etc/guarded/authorized_keys $keys
refuses 'acting as ann' ssh_auth.present name="$one" user=ann
rm -r "${keys%/*}" && ln -s /etc/guarded "${keys%/*}"
refuses 'acting as ann' ssh_auth.present name="$one" user=ann
refuses 'is not followed' user.present name=dee home="$(chown -h ann "${keys%/*}" && echo "${keys%/*}")/dee"
rm "${keys%/*}"

known=/home/lee/.ssh/known_hosts
converges ssh_known_hosts.present name=git.example user=ann port=2222 key="$one"
prints 600 stat -c %a "$known"
holds ssh-keygen -F '[git.example]:2222' -f $known
holds not grep -q example $known
converges ssh_known_hosts.present name=git.example user=ann port=2222 key="$two"
settled ssh_known_hosts.present name=git.example user=ann port=2222 \
    fingerprint="$(ssh-keygen -lf /run/two.pub | cut -d' ' -f2)"
settled ssh_known_hosts.present name=git.example user=ann port=2222 key="$two" fingerprint=00:11
reported "ignores 'fingerprint'"
converges ssh_known_hosts.absent name=git.example user=ann port=2222
echo "a.example,b.example ssh-ed25519 $one" >/etc/ssh/ssh_known_hosts
converges ssh_known_hosts.absent name=a.example
prints "b.example ssh-ed25519 $one" cat /etc/ssh/ssh_known_hosts

printf '# caf\xe9\n0 1 * * * mine\n' | crontab -u ann -
converges cron.present name='date  >/tmp/x' user=ann minute=random hour=3 identifier=stamp comment=why
converges cron.present name=date user=ann minute=5 identifier=stamp commented=True
converges cron.present name=hello user=ann special=@reboot
converges cron.env_present name=MAILTO user=ann value=ops
prints $'# caf\xe9\n0 1 * * * mine\n# Lines below here are managed by Salt, do not edit\nMAILTO=ops
# why SALT_CRON_IDENTIFIER:stamp\n#DISABLED#5 * * * * date\n# SALT_CRON_IDENTIFIER:hello\n@reboot hello' crontab -u ann -l
refuses 'one line' cron.present name='"a\n* * * * * b"' user=ann
refuses 'bad minute' cron.present name=late user=ann minute=99
converges cron.absent name=anything user=ann identifier=stamp
converges cron.env_absent name=MAILTO user=ann
printf '0 {{ 1 + 1 }} * * * rendered' >/srv/salt/crontab
converges cron.file name=salt://crontab template=jinja
prints '0 2 * * * rendered' crontab -l

converges user.absent name=bob
reported '"bob group": "removed"'
converges user.absent name=ann purge=True
holds not test -e /home/lee
converges group.absent name=crew
