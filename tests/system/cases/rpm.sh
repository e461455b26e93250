# shellcheck shell=bash
# pkg and pkgrepo with dnf, against a repository that is made here.

build_rpm() {
    printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: t\nLicense: t\nBuildArch: noarch\n%b%%description\n%%files\n' \
        "$1" "$2" "${3:-}" >/run/package.spec
    rpmbuild --quiet -bb --define '_rpmdir /var/rpms' --define '_buildhost test' /run/package.spec
}

build_rpm alpha 1.0
build_rpm alpha 1.9
build_rpm alpha 1.10
build_rpm beta 1.0 'Provides: virtual\n'
createrepo_c --quiet /var/rpms
mkdir -p /etc/dnf/vars && echo 9 >/etc/dnf/vars/releasever

# Without apt-get, this is dnf's system.
mv /usr/bin/apt-get /usr/bin/apt-get.away
converges pkgrepo.managed name=local humanname='Local packages' baseurl=file:///var/rpms gpgcheck=0 priority=5
prints $'[local]\nname=Local packages\nenabled=1\ngpgcheck=0\nbaseurl=file:///var/rpms\npriority=5' cat /etc/yum.repos.d/local.repo
converges pkg.installed name=alpha version=1.9
returns '"1.9-1"' pkg.version alpha
converges pkg.installed name=alpha version='<1.5' fromrepo=local
returns '"alpha": "1.10-1"' pkg.list_upgrades
converges pkg.latest name=alpha
converges pkg.installed name=virtual install_recommends=False
converges pkg.removed name='al*'
converges pkg.installed name=file sources='[{alpha: /var/rpms/noarch/alpha-1.0-1.noarch.rpm}]'
converges pkg.uptodate name=all
prints alpha-1.10-1.noarch rpm --query alpha
refuses 'holding packages needs apt' pkg.installed name=alpha hold=True
refuses 'Unable to find' pkg.installed name=missing
converges pkgrepo.managed name=local enabled=False
converges pkgrepo.absent name=local
holds not test -e /etc/yum.repos.d/local.repo
mv /usr/bin/apt-get.away /usr/bin/apt-get
