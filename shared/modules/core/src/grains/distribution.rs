//! The grains that name the operating system, from `os-release`.

use std::fs::File;
use std::io::Read;

use pinch_value::{Map, Value, map};

use super::machine::Machine;

/// The `os` grain by `ID`, where it is not simply `NAME` without "Linux".
const NAMES: [(&str, &str); 9] = [
    ("archarm", "Arch ARM"),
    ("linuxmint", "Mint"),
    ("neon", "KDE neon"),
    ("ol", "OEL"),
    ("opensuse-leap", "SUSE"),
    ("poky", "Poky"),
    ("pop", "Pop"),
    ("rhel", "RedHat"),
    ("sles", "SUSE"),
];

/// The `os_family` grain by `ID` or any word of `ID_LIKE`.
const FAMILIES: [(&str, &[&str]); 5] = [
    ("Debian", &["debian", "ubuntu", "raspbian"]),
    ("RedHat", &["rhel", "fedora", "centos", "amzn", "openEuler", "photon"]),
    ("Suse", &["suse", "opensuse", "sles"]),
    ("Arch", &["arch", "archarm"]),
    ("Gentoo", &["gentoo"]),
];

pub fn grains(machine: &Machine<'_>, cpuarch: &str) -> Map {
    let path = if machine.has("etc/os-release") { "etc/os-release" } else { "usr/lib/os-release" };
    let text = machine.text(path);
    let field = |name: &str| {
        let value = text.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.and_then(|value| Some(shlex::split(value)?.join(" "))).filter(|it| !it.is_empty())
    };
    let (id, like) = (field("ID").unwrap_or_default(), field("ID_LIKE").unwrap_or_default());
    let full_name = field("NAME").unwrap_or_else(|| "Linux".into());
    let os = short_name(&id, &full_name);
    let kin = |ids: &[&str]| like.split(' ').chain([&*id]).any(|word| ids.contains(&word));
    let family = FAMILIES.iter().find(|(_, ids)| kin(ids)).map_or(&*os, |(family, _)| family);
    let release = field("VERSION_ID").unwrap_or_default();
    let in_brackets = || Some(field("VERSION")?.split_once('(')?.1.strip_suffix(')')?.into());
    let codename = field("VERSION_CODENAME")
        .or_else(|| in_brackets().filter(|_| matches!(&*id, "almalinux" | "rocky")))
        .or_else(|| field("PRETTY_NAME"))
        .unwrap_or_default();

    let number = |part: &str| part.parse::<i64>().map_or(part.into(), Value::Int);
    let major = release.split('.').next().unwrap_or_default();
    let finger = match &*os {
        "Debian" | "Raspbian" | "AlmaLinux" => format!("{os}-{major}"),
        "Ubuntu" | "Pop" | "NixOS" => format!("{full_name}-{release}"),
        _ => format!("{full_name}-{major}"),
    };
    let package_arch = (family == "Debian").then(|| debian_architecture(machine)).flatten();
    let mut grains = map! {
        "os" => &os,
        "os_family" => family,
        "osfullname" => &full_name,
        "osrelease" => &release,
        "osrelease_info" => release.split_terminator('.').map(number).collect::<Value>(),
        "oscodename" => &codename,
        "osfinger" => finger,
        "osarch" => package_arch.unwrap_or(cpuarch),
        "lsb_distrib_id" => &full_name,
        "lsb_distrib_release" => &release,
        "lsb_distrib_codename" => &codename,
        "init" => init(machine),
    };
    for (name, value) in machine.text("etc/lsb-release").lines().filter_map(|it| it.split_once('='))
    {
        if name.starts_with("DISTRIB_") {
            grains.insert(
                format!("lsb_{}", name.to_ascii_lowercase()),
                value.trim_matches(['"', '\'']),
            );
        }
    }
    grains.extend(major.parse::<i64>().ok().map(|major| ("osmajorrelease", major)));
    grains
}

fn short_name(id: &str, full_name: &str) -> String {
    if let Some((_, name)) = NAMES.iter().find(|(known, _)| *known == id) {
        return (*name).into();
    }
    let words: Vec<_> =
        full_name.split(' ').filter(|it| !["Linux", "GNU/Linux"].contains(it)).collect();
    if words.is_empty() { full_name.into() } else { words.join(" ") }
}

/// What `dpkg` was built for, from its ELF header: a Pi often runs a 32-bit system on a 64-bit kernel.
fn debian_architecture(machine: &Machine<'_>) -> Option<&'static str> {
    const ARM_HARD_FLOAT: u8 = 0x04;
    let mut header = [0; 40];
    File::open(machine.path("usr/bin/dpkg")).ok()?.read_exact(&mut header).ok()?;
    Some(match u16::from_le_bytes([header[18], header[19]]) {
        3 => "i386",
        21 => "ppc64el",
        40 if header[37] & ARM_HARD_FLOAT != 0 => "armhf",
        40 => "armel",
        62 => "amd64",
        183 => "arm64",
        243 => "riscv64",
        _ => return None,
    })
}

fn init(machine: &Machine<'_>) -> &'static str {
    match &*machine.text("proc/1/comm") {
        _ if machine.has("run/systemd/system") => "systemd",
        _ if machine.has("run/openrc") => "openrc",
        "init" => "sysvinit",
        "runit" => "runit",
        "procd" => "procd",
        "supervisord" => "supervisord",
        "dumb-init" => "dumb-init",
        "tini" | "docker-init" => "tini",
        _ => "unknown",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grains::machine::picture;

    fn summary(os_release: &str) -> String {
        let mut dpkg = [0; 52];
        (dpkg[18], dpkg[37]) = (40, 4);
        let root = picture(&[("etc/os-release", os_release.as_bytes()), ("usr/bin/dpkg", &dpkg)]);
        let grains = grains(&Machine(root.path()), "aarch64");
        let keys = ["os", "os_family", "osfinger", "osrelease_info", "osarch"];
        keys.map(|key| grains.get(key).unwrap().to_string()).join("|")
    }

    #[test]
    fn distributions_get_the_names_that_state_trees_test_for() {
        for (os_release, wanted) in [
            (
                "NAME=\"Raspbian GNU/Linux\"\r\nID=raspbian\r\nID_LIKE=debian\r\nVERSION_ID=\"12\"",
                "Raspbian|Debian|Raspbian-12|[12]|armhf",
            ),
            (
                "NAME=Ubuntu\nID=ubuntu\nVERSION_ID='24.04'",
                "Ubuntu|Debian|Ubuntu-24.04|[24, 4]|armhf",
            ),
            (
                "NAME=\"Rocky Linux\"\nID=rocky\nID_LIKE=\"rhel fedora\"\nVERSION_ID=9.4",
                "Rocky|RedHat|Rocky Linux-9|[9, 4]|aarch64",
            ),
            (
                "NAME=\"Alpine Linux\"\nID=alpine\nVERSION_ID=3.20.1",
                "Alpine|Alpine|Alpine Linux-3|[3, 20, 1]|aarch64",
            ),
            ("", "Linux|Linux|Linux-|[]|aarch64"),
        ] {
            assert_eq!(summary(os_release), wanted);
        }
    }
}
