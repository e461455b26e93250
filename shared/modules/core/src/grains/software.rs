//! The grains that say what is installed: systemd, SELinux and Python.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinch_config::Config;
use pinch_runtime::process::Command;
use pinch_runtime::{Cx, Detached, Registry, saved};
use pinch_value::{Map, Value, map};
use rustix::process::geteuid;

use super::machine::Machine;
use crate::limits::SYSTEMCTL_TIME;

pub fn grains(machine: &Machine<'_>, config: &Config) -> Map {
    let find = |name: &str| {
        let folders = ["usr/local/bin", "usr/bin", "usr/sbin", "bin", "sbin"].into_iter();
        folders.map(|folder| machine.path(folder).join(name)).find(|path| path.is_file())
    };
    let python = config.salt_python().map(PathBuf::from).or_else(|| find("python3"));
    let mut grains = map! {
        "ps" => "ps -efHww",
        "transactional" => find("transactional-update").is_some(),
        // Where there is none yet, it is where a state that installs one will put it.
        "pythonexecutable" => python.as_deref().unwrap_or(Path::new("/usr/bin/python3")),
    };
    if find("selinuxenabled").is_some() {
        let mode = match &*machine.text("sys/fs/selinux/enforce") {
            "" => "Disabled",
            "1" => "Enforcing",
            _ => "Permissive",
        };
        grains.insert("selinux", map! { "enabled" => mode != "Disabled", "enforced" => mode });
    }
    if let Some(systemctl) = find("localectl").and_then(|_| find("systemctl")) {
        grains.insert("systemd", systemd(&systemctl, config));
    }
    grains
}

/// Only the program can say what it was built with, so its answer is kept until it is replaced.
fn systemd(systemctl: &Path, config: &Config) -> Map {
    let path = config.cachedir().join("systemd-version");
    let build =
        systemctl.metadata().map(|it| format!("{} {}", it.ino(), it.len())).unwrap_or_default();
    let kept = saved::load(&path).and_then(|kept| kept.get(&build).map(Value::to_string));
    let text = kept.unwrap_or_else(|| {
        let cx = Cx::new(config.clone(), Arc::default(), Registry(&[]), Arc::new(Detached), None);
        let said = Command::new(&cx, systemctl).arg("--version").timeout(SYSTEMCTL_TIME).checked();
        // Anyone else only asks again, and so leaves no file that the daemon cannot replace.
        let is_ours =
            |folder: &Path| folder.metadata().is_ok_and(|it| it.uid() == geteuid().as_raw());
        if let (Ok(text), true) = (&said, path.ancestors().skip(1).take(2).any(is_ours)) {
            let _ = saved::save(&path, &map! { &build => text }.into());
        }
        said.unwrap_or_default()
    });
    let version = text.strip_prefix("systemd ").and_then(|rest| rest.split_whitespace().next());
    map! {
        "version" => version.unwrap_or("UNDEFINED"),
        "features" => text.lines().nth(1).unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::grains::machine::picture;

    #[test]
    fn systemd_is_asked_once_for_each_build_of_it() {
        let script =
            |version| format!("#!/bin/sh\necho >>$0.calls\necho 'systemd {version} (x)\n+PAM'");
        let root = picture(&[("bin/systemctl", script("252").as_bytes()), ("bin/localectl", b"")]);
        let cache = root.path().join("not yet made");
        let (machine, config) = (Machine(root.path()), map! { "cachedir" => &*cache }.into());
        let program = machine.path("bin/systemctl");
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        let systemd = || grains(&machine, &config).remove("systemd").unwrap().to_string();
        assert_eq!([systemd(), systemd()], ["{'version': '252', 'features': '+PAM'}"; 2]);
        assert_eq!(fs::read(machine.path("bin/systemctl.calls")).unwrap(), b"\n");
        fs::write(&program, script("257.1")).unwrap();
        assert!(systemd().contains("257.1"));
        fs::remove_file(program).unwrap();
        assert!(!grains(&machine, &config).contains("systemd"));
    }
}
