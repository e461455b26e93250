//! What cannot be tried in the Debian container of `tests/system`, tried against mock tools.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinch_config::Config;
use pinch_runtime::{Args, Cx, Detached, Registry, Report, Step, args};
use pinch_value::{Map, Value, map};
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
        let cx = Cx::new(Config::default(), Arc::default(), registry, Arc::new(Detached), None);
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

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn run(&self, state: &str, args: Args, test: bool) -> Report {
        let step =
            Step { cx: &self.cx, id: "id", sls: "sls", saltenv: "base", test, low: &Map::new() };
        step.run_state(state, args).unwrap_or_else(|error| Report::failed(error.message))
    }

    /// Foresees a change, makes it, finds nothing more to do, and returns the change.
    fn converge(&self, state: &str, args: Args) -> Map {
        let [foreseen, applied, again] =
            [true, false, false].map(|test| self.run(state, args.clone(), test));
        assert_eq!(foreseen.result, None, "{foreseen:?}");
        assert!(applied.result == Some(true) && !applied.changes.is_empty(), "{applied:?}");
        assert!(again.result == Some(true) && again.changes.is_empty(), "{again:?}");
        applied.changes
    }
}

fn change(name: &str, old: &str, new: &str) -> Map {
    map! { name => map! { "old" => old, "new" => new } }
}

#[test]
fn apk_installs_pins_and_removes_and_fetches_its_index_once() {
    let system = System::with(&["apk"]);
    system.write("lib/apk/db/installed", "");
    assert_eq!(system.converge("pkg.installed", args!["curl"]), change("curl", "", "2.0-r0"));
    let pinned = system.converge("pkg.installed", args!["curl"; version = "1.0-r1"]);
    assert_eq!(pinned, change("curl", "2.0-r0", "1.0-r1"));
    assert_eq!(system.cx.call("pkg.version_cmp", args!["1.9", "1.10"]), Ok(Value::Int(-1)));
    assert_eq!(system.converge("pkg.removed", args!["curl"]), change("curl", "1.0-r1", ""));
    assert_eq!(system.read("log").matches("apk update").count(), 1);
}

#[test]
fn opkg_installs_and_removes_and_refuses_what_only_apt_can_do() {
    let system = System::with(&["opkg"]);
    system.write("status", "");
    assert_eq!(system.converge("pkg.installed", args!["luci"]), change("luci", "", "1.0-1"));
    assert_eq!(system.cx.call("pkg.version", args!["luci"]), Ok("1.0-1".into()));
    assert!(system.run("pkg.latest", args!["luci"], false).comment.contains("needs apt"));
    assert_eq!(system.converge("pkg.purged", args!["luci"]), change("luci", "1.0-1", ""));
}

#[test]
fn packages_that_are_there_cost_no_process() {
    let system = System::with(&["apt-get"]);
    system.write(
        "var/lib/dpkg/status",
        "Package: vim\nStatus: install ok installed\nVersion: 2:9.0\n",
    );
    let report = system.run("pkg.installed", args!["vim"; version = ">=9"], false);
    assert_eq!(report, Report::unchanged("All specified packages are already installed"));
    assert_eq!(system.read("log"), "");
}

#[test]
fn an_installation_that_installs_nothing_fails() {
    let report = System::with(&["apt-get"]).run("pkg.installed", args!["virtual"], false);
    assert_eq!(report, Report::failed("The following packages failed to install/update: virtual"));
}

#[test]
fn a_key_from_a_server_is_fetched_once_and_goes_with_its_repository() {
    let system = System::with(&["apt-get", "gpg"]);
    let repository = "deb https://me:hush@example.invalid/apt stable main";
    let changes = system
        .converge("pkgrepo.managed", args![repository; keyid = "AB12", keyserver = "keys.invalid"]);
    assert!(!Value::from(changes).to_string().contains("hush"));
    assert_eq!(system.read("log").matches("--recv-keys -- AB12").count(), 1);
    let key =
        fs::read_dir(system.path("etc/apt/trusted.gpg.d")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(fs::read(&key).unwrap(), [0x99, 1, 2]);
    system.converge("pkgrepo.absent", args![repository; keyid = "AB12"]);
    assert!(!key.exists() && system.read("etc/apt/sources.list").is_empty());
}

#[test]
fn openrc_starts_stops_and_enables() {
    let system = System::with(&["rc-service", "rc-update"]);
    system.link("etc/init.d/sshd", "apt-get");
    system.converge("service.running", args!["sshd"; enable = true]);
    assert!(
        system.path("started-sshd").exists()
            && system.path("etc/runlevels/default/sshd").is_symlink()
    );
    system.run("service.mod_watch", args!["sshd"; reload = true], false);
    assert!(system.read("log").ends_with("rc-service sshd reload\n"));
    system.converge("service.dead", args!["sshd"; enable = false]);
    assert!(
        !system.path("started-sshd").exists()
            && !system.path("etc/runlevels/default/sshd").is_symlink()
    );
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
fn swap_is_turned_on_and_kept() {
    let system = System::with(&["swapon"]);
    system.write("proc/swaps", "Filename Type Size Used Priority\n");
    system.converge("mount.swap", args!["/swap-file"; config = system.path("fstab").as_path()]);
    assert_eq!(system.read("fstab"), "/swap-file\t\tnone\tswap\tdefaults\t0 0\n");
}

#[test]
fn what_is_mounted_is_not_unmounted_for_a_device_that_is_missing() {
    let system = System::with(&[]);
    system.write("proc/self/mounts", "/dev/sda1 /mnt/pinch-data ext4 rw 0 0\n");
    for device in ["UUID=0000", "/dev/unplugged"] {
        let args = args!["/mnt/pinch-data", device, "ext4"; config = &*system.path("fstab")];
        let comment = system.run("mount.mounted", args, false).comment;
        assert_eq!(comment, format!("{device} was not found, so /dev/sda1 stays mounted"));
    }
    assert_eq!(system.read("fstab"), "");
}

#[test]
fn an_fstab_entry_comes_and_goes_beside_the_others() {
    let system = System::with(&[]);
    system.write("fstab", "# root\n");
    let config = system.path("fstab");
    let present = args!["LABEL=data", "/data", "ext4"; mount = false, config = config.as_path()];
    system.converge("mount.fstab_present", present);
    assert_eq!(system.read("fstab"), "# root\nLABEL=data\t\t/data\text4\tdefaults\t0 0\n");
    system.converge("mount.fstab_absent", args!["LABEL=data", "/data"; config = config.as_path()]);
    assert_eq!(system.read("fstab"), "# root\n");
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
