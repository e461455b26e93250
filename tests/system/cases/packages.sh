# shellcheck shell=bash
# pkg, pkgrepo and debconf, against a signed repository that is made here.

build_package() {
    local name=$1 version=$2 folder=$3 tree
    tree=$(mktemp -d)
    chmod 755 "$tree"
    mkdir "$tree/DEBIAN" "$tree/etc"
    printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: t <t@example>\nDescription: t\n%s' \
        "$name" "$version" "${4:-}" >"$tree/DEBIAN/control"
    echo "$version" >"$tree/etc/$name.conf"
    echo "/etc/$name.conf" >"$tree/DEBIAN/conffiles"
    if [[ ${5:-} ]]; then
        printf '#!/bin/sh\n%s\n' "$5" | install /dev/stdin "$tree/DEBIAN/postinst"
    fi
    dpkg-deb --build "$tree" "$folder/${name}_${version#*:}.deb" >/dev/null
}

publish() (
    cd /var/repo || exit
    for file in *.deb; do
        dpkg-deb --field "$file"
        printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$file" "$(stat -c%s "$file")" "$(sha256sum <"$file" | cut -c-64)"
    done >Packages
    printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum <Packages | cut -c-64)" "$(stat -c%s Packages)" |
        gpg --batch --clearsign >InRelease
)

version() {
    dpkg-query --show --showformat='${Version}' "$1"
}

mkdir /var/repo
gpg --batch --quiet --passphrase '' --quick-generate-key repo@example ed25519 sign never 2>/dev/null
gpg --armor --export >/srv/salt/repo.asc
for release in 1.0-1 1.5-1 1:2.0-1; do
    build_package alpha "$release" /var/repo
done
build_package beta 1.0 /var/repo $'Depends: gamma\n'
build_package gamma 1.0 /var/repo
build_package real 1.0 /var/repo $'Provides: virtual, gamma\n'
# shellcheck disable=SC2016
build_package cut 1.0 /var/repo '' '[ -e /run/cut ] || { touch /run/cut; kill -9 $PPID; }'
build_package slow 1.0 /var/repo '' 'echo >/run/began; read -r _ </run/go-on; seq 100000'
build_package delta 3.1 /srv/salt
publish

repo='deb [signed-by=/etc/apt/keyrings/test.gpg] file:/var/repo ./'
list=/etc/apt/sources.list.d/test
converges pkgrepo.managed name="$repo" file=$list.list key_url=salt://repo.asc aptkey=False
prints "$repo" cat $list.list
converges pkgrepo.managed name="$repo" file=$list.list disabled=True
converges pkgrepo.managed name="$repo" file=$list.sources
holds grep -qx 'Signed-By: /etc/apt/keyrings/test.gpg' $list.sources
settled pkgrepo.managed name='deb file:/var/repo ./'
refuses 'one line' pkgrepo.managed name='"deb file:/a ./\ndeb file:/b ./"'
refuses 'not an OpenPGP' pkgrepo.managed name='deb file:/a ./' key_text=nonsense

refuses 'Conflicting values' pkgrepo.managed name='deb-src file:/var/repo ./' file=$list-2.list signedby=/other.gpg
refuses 'Malformed' pkgrepo.managed name='deb [arch=] file:/a ./'
holds not call state.single pkgrepo.managed name='deb file:/var/nowhere stable main' file=$list-2.list
holds not test -e $list-2.list
holds apt-get update
converges pkgrepo.managed name='"deb [arch=arm64]\n  file:/a ./\n"' file=$list-2.list refresh=False
prints 'deb [arch=arm64] file:/a ./' cat $list-2.list
converges pkgrepo.absent name='deb file:/a ./' file=$list-2.list refresh=True

converges pkg.installed name=virtual
converges pkg.installed name='gam*'
converges pkg.purged name=both pkgs='["re?l", "*amma"]'
refuses 'no package matches' pkg.installed name='none*' refresh=False
refuses "Release 'old'" pkg.installed name=real/old refresh=False

# The script of the package stands in for a power cut.
{ dpkg --install /var/repo/cut_1.0.deb; } >/dev/null 2>&1
returns '""' pkg.version cut
converges pkg.installed name=real
prints '' dpkg --audit
dpkg --unpack /var/repo/beta_1.0.deb >/dev/null
converges pkg.purged name=some pkgs='[real, cut]'
prints '' dpkg --audit
call pkg.purge pkgs='[beta, gamma]'
dpkg --unpack /var/repo/beta_1.0.deb >/dev/null
converges pkg.uptodate name=all
prints '' dpkg --audit
call pkg.purge pkgs='[beta, gamma]'

# A job's whole session is killed while dpkg is at work.
mkfifo /run/began /run/go-on
setsid pinch-call --local pkg.install slow >/dev/null &
job=$!
read -r </run/began
{ pkill --signal KILL --session $job && wait $job; } 2>/dev/null
timeout 30 sh -c 'echo >/run/go-on'
holds apt-get -o DPkg::Lock::Timeout=60 install --no-download --assume-yes dpkg
holds grep -q 'status installed slow' /var/log/dpkg.log
prints 1 grep -c 'configure slow' /var/log/dpkg.log

converges pkg.installed name=alpha version=1.0-1
reported '"alpha": {"old": "", "new": "1.0-1"}'
returns '"1.0-1"' pkg.version alpha
returns '"1:2.0-1"' pkg.latest_version alpha
returns '"alpha": "1:2.0-1"' pkg.list_upgrades
settled pkg.installed name=alpha version=0.9 allow_updates=True
echo mine >/etc/alpha.conf
converges pkg.installed name=alpha version='1.5*' hold=True
prints mine cat /etc/alpha.conf
prints alpha apt-mark showhold
refuses update_holds pkg.latest name=alpha refresh=False
converges pkg.installed name=alpha version=2.0-1 update_holds=True
prints 1:2.0-1 version alpha
prints alpha apt-mark showhold
converges pkg.unheld name=alpha
converges pkg.installed name=alpha version='>=1.0,<1.2'
converges pkg.uptodate name=all
prints 1:2.0-1 version alpha
converges pkg.installed name=several pkgs='[beta, {alpha: 1.5-1}]'
reported '"gamma": {"old": "", "new": "1.0"}'
converges pkg.latest name=alpha refresh=False
converges pkg.held name=beta
converges pkg.unheld name=every all=True
converges pkg.installed name=file sources='[{delta: "salt://delta_3.1.deb"}]'
refuses 'not a package name' pkg.installed name=beta-
refuses 'Unable to locate' pkg.installed name=alph. refresh=False
refuses 'no version matches' pkg.installed name=alpha version=9 refresh=False
settled pkg.removed name=alpha version=1.0-1
converges pkg.removed name=some pkgs='[alpha, beta, never-there]'
holds test -e /etc/alpha.conf
converges pkg.purged name=alpha
holds not test -e /etc/alpha.conf
returns '["gamma"]' pkg.autoremove list_only=True
converges pkgrepo.absent name="$repo"
holds not test -e $list.sources

printf 'Types: deb deb-src\nURIs: file:/var/other\nSuites: one two\nComponents: main\nEnabled: no\n' >$list.sources
converges pkgrepo.absent name='deb-src file:/var/other two main'
converges pkgrepo.managed name='deb file:/var/other one main extra' refresh=False
prints "'file:/var/other/dists/one/InRelease'" sh -c 'apt-get update --print-uris | grep -o ".*InRelease." | cut -d" " -f1'
rm $list.sources

converges debconf.set name=alpha data='{alpha/on: {type: boolean, value: true}, alpha/pw: {type: password, value: hush}}'
holds not grep -q hush /run/applied
prints '0 true' sh -c 'echo GET alpha/on | debconf-communicate -f noninteractive'
returns '["alpha/on", "boolean", "true"]' debconf.show alpha
echo 'alpha alpha/host string {{ grains.kernel }} box' >/srv/salt/answers
converges debconf.set_file name=answers source=salt://answers template=jinja
prints '0 Linux box' sh -c 'echo GET alpha/host | debconf-communicate -f noninteractive'

# A test run does not fail for a release that an earlier state would add.
returns '"result": null' state.single pkg.installed name=not-yet fromrepo=later test=True
returns '"result": null' state.single pkg.latest name=not-yet fromrepo=later test=True
