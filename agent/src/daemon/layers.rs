//! Checks that the daemon's imports run one way.

use std::fs;
use std::path::Path;

/// Lowest first. A module may name only those before it, and never its folder's `mod.rs`.
const DAEMON: &str = "tasks program environment identity trust uplink grains jobs kept relay events \
    handover intake shells traffic route dial probe proof diagnosis automation services local \
    launcher pump session connector device fronted";
const AUTOMATION: &str =
    "absent clock places pillar own_job helper schedule beacons driver refresh";

/// The first name of each path that starts with `prefix`, outside the file's tests.
fn named_after<'a>(source: &'a str, prefix: &str) -> Vec<&'a str> {
    let code = source.split("#[cfg(test)]\nmod tests").next().unwrap();
    let name = |path: &'a str| path.split(|c: char| !c.is_alphanumeric() && c != '_').next();
    code.split(prefix).skip(1).filter_map(name).collect()
}

/// `outside` are the modules of the daemon that every file of this folder may name.
fn check(folder: &Path, order: &str, outside: &[&str]) {
    let order: Vec<_> = order.split_whitespace().collect();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let module = path.file_stem().unwrap().to_str().unwrap();
        if path.is_dir() || module == "layers" {
            continue;
        }
        let rank = order.iter().position(|it| *it == module).or((module == "mod").then_some(0));
        let below = &order[..rank.unwrap_or_else(|| panic!("{module} has no place in the order"))];
        let source = fs::read_to_string(&path).unwrap();
        for (prefix, allowed) in [("super::", below), ("crate::daemon::", outside)] {
            for name in named_after(&source, prefix) {
                assert!(allowed.contains(&name), "{} names {prefix}{name}", path.display());
            }
        }
    }
}

#[test]
fn imports_run_one_way() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/daemon");
    check(&folder, DAEMON, &[]);
    let below: Vec<_> = DAEMON.split_whitespace().take_while(|it| *it != "automation").collect();
    check(&folder.join("automation"), AUTOMATION, &below);
}
