//! The manual's list of keys is the key table. `PINCH_BLESS=1` rewrites it.

use std::collections::HashSet;
use std::fs;

use pinch_config::{HELP, KEYS, Role, Roles};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");
const MARKER: &str = "<!-- The rest is generated from shared/config/src/keys.rs. -->\n";

fn reference() -> String {
    let sections =
        [(Roles::Both, "Master and agent"), (Roles::Master, "Master"), (Roles::Agent, "Agent")];
    let mut text = String::new();
    for (roles, title) in sections {
        text +=
            &format!("\n### {title}\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n");
        for (key, help) in KEYS.iter().zip(HELP).filter(|(key, _)| key.roles == roles) {
            let default = match key.default {
                "" => String::new(),
                default => format!("`{}`", default.replace('|', "\\|")),
            };
            let kind = key.kind.describe();
            text += &format!("| `{}` | {kind} | {default} | {help} |\n", key.name);
        }
    }
    text
}

#[test]
fn the_manual_lists_every_key() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, listed) = page.split_once(MARKER).unwrap();
    if std::env::var_os("PINCH_BLESS").is_some() {
        fs::write(PAGE, format!("{prose}{MARKER}{}", reference())).unwrap();
    } else {
        assert!(listed == reference(), "run PINCH_BLESS=1 cargo test -p pinch-config");
    }
}

#[test]
fn no_role_has_a_key_twice() {
    for role in [Role::Master, Role::Agent] {
        let mut names = HashSet::new();
        for key in KEYS.iter().filter(|key| key.roles.include(role)) {
            assert!(names.insert(key.name), "{}", key.name);
        }
    }
}
