//! What cannot be tried in the Debian container of `tests/system`, tried against mock tools.

mod editing;
mod git;
mod languages;
mod mounts;
mod packages;
mod services;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinch_runtime::{Args, Cx, Detached, Registry, Report, Step, args};
use pinch_value::{Map, map};
use tempfile::TempDir;

/// A folder that stands for a whole system, with only the named tools in it.
struct System {
    root: TempDir,
    cx: Cx,
}

impl System {
    fn with(tools: &[&str]) -> Self {
        let root = TempDir::new().unwrap();
        let registry = Registry(&[pinch_system::MODULES]);
        let config = map! { "cachedir" => root.path().join("cache").as_path() };
        let cx = Cx::new(config.into(), Arc::default(), registry, Arc::new(Detached), None);
        pinch_system::confine(&cx, root.path());
        let system = Self { root, cx };
        for tool in tools {
            system.link(&format!("bin/{tool}"), tool);
        }
        system
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn link(&self, name: &str, mock: &str) {
        symlink(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/mocks").join(mock),
            self.path(name),
        )
        .unwrap();
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    fn script(&self, name: &str, text: &str) {
        self.write(
            name,
            &format!("#!/bin/sh\ncd '{}' || exit\n{text}\n", self.root.path().display()),
        );
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn run(&self, state: &str, args: Args, test: bool) -> Report {
        let step =
            Step { cx: &self.cx, id: "id", sls: "sls", saltenv: "base", test, low: &Map::new() };
        step.run_state(state, args).unwrap_or_else(|error| Report::failed(error.into_message()))
    }

    /// Foresees a change, makes it, finds nothing more to do, and returns the change.
    #[track_caller]
    fn converge(&self, state: &str, args: Args) -> Map {
        let [foreseen, applied, again] =
            [true, false, false].map(|test| self.run(state, args.clone(), test));
        assert_eq!(foreseen.result, None, "{foreseen:?}");
        assert!(applied.result == Some(true) && !applied.changes.is_empty(), "{applied:?}");
        assert!(again.result == Some(true) && again.changes.is_empty(), "{again:?}");
        applied.changes
    }
}

#[test]
fn a_kernel_module_is_loaded_now_and_at_boot() {
    let system = System::with(&["modprobe"]);
    system.write("proc/modules", "");
    system.write("etc/modules", "# i2c-dev is for the clock\n#i2c-dev\nother");
    let loaded = system.converge("kmod.present", args!["i2c-dev"; persist = true]);
    assert_eq!(loaded, map! { "i2c-dev" => "loaded" });
    assert_eq!(system.read("etc/modules"), "# i2c-dev is for the clock\ni2c-dev\nother\n");
    system.converge("kmod.absent", args!["i2c_dev"; persist = true]);
    assert_eq!(system.read("etc/modules"), "# i2c-dev is for the clock\n#i2c_dev\nother\n");
    assert_eq!(system.read("proc/modules"), "");
}

#[test]
fn a_module_that_cannot_be_loaded_is_not_kept_for_boot() {
    let system = System::with(&["modprobe"]);
    let report = system.run("kmod.present", args!["missing"; persist = true], false);
    assert!(report.result == Some(false) && report.comment.contains("not found"));
    assert_eq!(system.read("etc/modules"), "");
}

#[test]
fn a_module_built_into_the_kernel_is_present() {
    let system = System::with(&["modprobe"]);
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    system.write(
        &format!("lib/modules/{release}/modules.builtin"),
        "kernel/drivers/spi/spi-bcm.ko\n",
    );
    let report = system.run("kmod.present", args!["spi_bcm"], false);
    assert_eq!(report, Report::unchanged("Kernel module spi_bcm is already present"));
}

#[test]
fn of_a_hosts_keys_only_the_one_with_the_fingerprint_is_trusted() {
    let system = System::with(&["ssh-keyscan"]);
    system.write("scanned", "# banner\nbox ssh-rsa BBBB\nbox ssh-ed25519 AAAA\n");
    let config = system.path("known_hosts");
    let with = |print: &str| args!["box"; config = config.as_path(), fingerprint = print, hash_known_hosts = false];
    assert_eq!(
        system.run("ssh_known_hosts.present", with("SHA256:other"), false).result,
        Some(false)
    );
    assert!(!config.exists());
    // The SHA-256 of three zero bytes.
    system.converge(
        "ssh_known_hosts.present",
        with("SHA256:cJ6AyISHokEeHuTfufIqhhSS0gxHZRUMDHlKvXD4FHw"),
    );
    assert_eq!(system.read("known_hosts"), "box ssh-ed25519 AAAA\n");
}

#[test]
fn a_setting_that_the_kernel_prints_in_its_own_way_is_no_change() {
    let system = System::with(&[]);
    for (value, printed, is_same) in [
        ("7001,7003,7002,9", "9,7001-7003", true),
        ("0x10", "16", true),
        ("3 4", "3\t4\t1\t7", true),
        ("7001", "7001-7002", false),
        ("3 4 1", "3\t4", false),
    ] {
        system.write("proc/sys/a/b", printed);
        system.write("etc/sysctl.conf", &format!("-a.b = {value}\n"));
        let result = system.run("sysctl.present", args!["a.b", value], true).result;
        assert_eq!(result.is_some(), is_same, "{value}");
    }
}

#[test]
fn a_cron_job_that_gets_an_identifier_still_runs_once() {
    let system = System::with(&["crontab"]);
    for (command, special) in [("upload", None), ("announce", Some("@reboot"))] {
        system.converge("cron.present", args![command; minute = "random", special = special]);
        let named = args![command; minute = "random", special = special, identifier = format!("id-{command}")];
        system.converge("cron.present", named);
    }
    system.converge("cron.present", args!["other"; hour = 1]);
    system.converge("cron.present", args!["other"; hour = 2, identifier = "later"]);
    assert_eq!(system.read("tab").lines().filter(|it| !it.starts_with('#')).count(), 4);
}

#[test]
fn a_password_in_a_requirement_stays_off_pips_command_line() {
    let system = System::with(&[]);
    system.script("bin/pip3", r#"echo "$*" >>log; [ "$1" != install ] || cat >input"#);
    system.run(
        "pip.installed",
        args!["all"; pkgs = vec!["six", "git+https://me:hush@host/a#egg=a"]],
        false,
    );
    assert!(system.read("log").contains("install -r /dev/stdin -- six\n"));
    system.run("pip.installed", args!["a"; editable = "git+https://hush@host/a"], false);
    assert!(!system.read("log").contains("hush") && system.read("input").contains("hush"));
}
