# shellcheck shell=bash
# pip and git, against wheels and a repository that are made here.

build_wheel() (
    cd "$(mktemp -d)" || exit
    info=$1-$2.dist-info
    mkdir "$info"
    touch "$1.py"
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' "$1" "$2" >"$info/METADATA"
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >"$info/WHEEL"
    printf '%s,,\n' "$1.py" "$info"/{METADATA,WHEEL,RECORD} >"$info/RECORD"
    python3 -m zipfile --create "/var/wheels/$1-$2-py3-none-any.whl" "$1.py" "$info"
)

mkdir /var/wheels
build_wheel my_tool 1.0
build_wheel my_tool 2.0
build_wheel helper 0.3
python3 -m venv /opt/venv
from=(bin_env=/opt/venv no_index=True find_links=/var/wheels)
converges pip.installed name='My.Tool < 2' "${from[@]}"
reported '==1.0": "Installed"'
converges pip.installed name=my-tool upgrade=True "${from[@]}"
echo helper >/srv/salt/requirements.txt
converges pip.installed name=all requirements=salt://requirements.txt "${from[@]}"
holds /opt/venv/bin/python -c 'import helper, my_tool'
converges pip.removed name=my_tool bin_env=/opt/venv

useradd --create-home dev
env=(virtualenv.managed name=/home/dev/env user=dev no_index=True find_links=/var/wheels)
converges "${env[@]}" requirements=salt://requirements.txt python=python3 system_site_packages=True
reported '"packages": {"new": ["helper==0.3"]}'
prints dev stat -c %U /home/dev/env/bin
holds grep -qx 'include-system-site-packages = true' /home/dev/env/pyvenv.cfg
converges "${env[@]}" pip_pkgs='[my_tool]'

origin=/home/dev/origin clone=/home/dev/clone
as_dev() {
    runuser -u dev -- git -c user.name=t -c user.email=t@example "$@"
}
commit() {
    echo "$1" | runuser -u dev -- tee $origin/file >/dev/null
    as_dev -C $origin add file
    as_dev -C $origin commit --quiet --message "$1" "${@:2}"
}
as_dev init --quiet --initial-branch main $origin
commit first
as_dev -C $origin tag --annotate --message v1 v1
commit second

latest=(git.latest "name=file://$origin" "target=$clone" user=dev)
converges "${latest[@]}"
prints dev stat -c %U $clone/file
commit third
converges "${latest[@]}" rev=main
prints third cat $clone/file
echo local >$clone/file
settled "${latest[@]}"
commit fourth
refuses 'uncommitted changes' "${latest[@]}"
converges "${latest[@]}" force_reset=True
refuses 'not a fast-forward' "${latest[@]}" rev=v1
converges "${latest[@]}" rev=v1 force_reset=True
prints first cat $clone/file
converges "${latest[@]}" rev="$(as_dev -C $origin rev-parse main~1)" branch=deployed
prints deployed as_dev -C $clone branch --show-current
refuses 'No revision' "${latest[@]}" rev=nowhere

rm -r $clone/.git
refuses force_clone "${latest[@]}"
converges "${latest[@]}" force_clone=True depth=1
commit fifth
converges "${latest[@]}" depth=1
commit rewritten --amend
converges "${latest[@]}" depth=1 force_reset=True
prints rewritten cat $clone/file

# Root does not follow a user's link, and the user's ssh can read a key from the master.
mkdir /etc/precious && touch /etc/precious/file
runuser -u dev -- ln -s /etc/precious /home/dev/trap
refuses 'is not followed' git.latest name=file://$origin target=/home/dev/trap force_clone=True
echo not-a-key >/srv/salt/deploy
install /dev/stdin /usr/local/bin/ssh <<'END'
#!/bin/sh
for word; do [ "$last" != -i ] || { stat -c '%U %a' "$word"; cat "$word"; } >/tmp/key-seen; last=$word; done
exit 255
END
call state.single git.latest name=git@localhost:a target=/home/dev/a user=dev identity=salt://deploy
prints $'dev 600\nnot-a-key' cat /tmp/key-seen
rm /usr/local/bin/ssh

converges git.config_set name=user.name value='Dev Eloper' user=dev global=True
prints 'Dev Eloper' git config --file /home/dev/.gitconfig user.name
converges git.config_set name=remote.Up.push multivar='[a, b]' user=dev repo=$clone
converges git.config_unset name='remote\.Up\..*' all=True user=dev repo=$clone
