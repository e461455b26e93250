use std::fs;

use pinch_runtime::{Report, args, process};
use pinch_value::{Map, Value, map};

use crate::System;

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
fn openwrt_is_never_given_a_version_or_an_option_that_it_lacks() {
    let system = System::with(&["opkg"]);
    system.write(
        "status",
        "Package: libx2020\nVersion: 1\nProvides: libx\nStatus: install ok installed\n\n",
    );
    system.write("etc/openwrt_release", "");
    assert_eq!(system.run("pkg.installed", args!["libx"], false).changes, Map::new());
    let refused = system.run("pkg.installed", args!["luci"; version = "0.9"], false);
    assert!(refused.comment.contains("the repositories have: 1.0-1"), "{refused:?}");
    system.converge("pkg.installed", args!["luci"; version = "1.0-1", install_recommends = false]);
    let log = system.read("log");
    assert_eq!(
        log.lines().find(|it| it.contains("install")),
        Some("opkg install --force-downgrade -- luci")
    );
}

#[test]
fn dpkgs_journal_overrules_its_database() {
    let system = System::with(&["apt-get"]);
    let entry = |status, version| {
        format!("Package: app\nStatus: install ok {status}\nVersion: {version}\n")
    };
    system.write("var/lib/dpkg/status", &entry("installed", 1));
    system.write("var/lib/dpkg/updates/tmp.i", &entry("installed", 9));
    assert_eq!(system.cx.call("pkg.version", args!["app"]), Ok("1".into()));
    system.write("var/lib/dpkg/updates/0000", &entry("half-configured", 2));
    assert_eq!(system.cx.call("pkg.version", args!["app"]), Ok("".into()));
    system.write("var/lib/dpkg/updates/0001", &entry("installed", 2));
    assert_eq!(system.cx.call("pkg.version", args!["app"]), Ok("2".into()));
}

#[test]
fn a_ppa_gets_a_key_of_its_own_and_an_older_entry_for_it_is_recognised() {
    let system = System::with(&["apt-get", "curl"]);
    let path = format!("{}:/usr/bin:/bin", system.path("bin").display());
    process::set_variable(&system.cx, "PATH", Some(&path));
    system.cx.set_grains(map! { "os" => "Ubuntu", "oscodename" => "noble" });
    system.converge("pkgrepo.managed", args!["tools"; ppa = "team/stable"]);
    assert_eq!(
        system.read("etc/apt/sources.list.d/team-stable-noble.list"),
        "deb [signed-by=/etc/apt/keyrings/ppa-team-stable.gpg] \
         https://ppa.launchpadcontent.net/team/stable/ubuntu noble main\n"
    );
    let key = system.path("etc/apt/keyrings/ppa-team-stable.gpg");
    assert_eq!(fs::read(&key).unwrap(), [0x99, 1, 2]);
    system.converge("pkgrepo.absent", args!["tools"; ppa = "team/stable", keyid_ppa = true]);
    assert!(!key.exists());
    system
        .write("etc/apt/sources.list", "deb http://ppa.launchpad.net/old/ppa/ubuntu noble main\n");
    assert_eq!(system.run("pkgrepo.managed", args!["ppa:old"], true).result, Some(true));
    system.cx.set_grains(map! { "os" => "Debian", "oscodename" => "bookworm" });
    assert_eq!(system.run("pkgrepo.managed", args!["ppa:old"], true).result, Some(false));
}
