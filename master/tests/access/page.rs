//! The manual's list of permissions is their table. `PINCH_BLESS=1` rewrites it.

use std::fs;

use pinch_master::operations::permissions::{
    Need, OPERATOR_FUNCTIONS, RUNNERS, SETTINGS, Setting, VIEWER_FUNCTIONS, family_of,
};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/permissions.md");

fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn page() -> String {
    let mut page = format!(
        "# Permissions\n\n\
         Generated from `master/src/operations/permissions.rs` by `PINCH_BLESS=1 cargo test -p pinch-master --test access`.\n\
         [Access](access.md) explains grants.\n\n\
         ## Functions on devices\n\n| Role | Functions |\n|---|---|\n| `role:viewer` | {} |\n\
         | `role:operator` | Those, and without `pillar=`: {} |\n\n\
         ## Runners\n\nA grant that matches a runner's name allows it, within the limit in the first column. Your own\n\
         runners have no such limit. Whoever may call `salt.cmd` has none either.\n\n\
         | Who may call it | Under `@runner` | Under `@wheel` |\n|---|---|---|\n",
        list(VIEWER_FUNCTIONS.iter().copied()),
        list(OPERATOR_FUNCTIONS.iter().copied()),
    );
    for (need, who) in [
        (Need::View, "Both roles, too"),
        (Need::Operate, "`role:operator`, too"),
        (Need::Grant, "No role"),
        (Need::Fleet, "No role, and nobody who is limited to some devices"),
        (Need::Code, "As above, and the grant must spell out the name"),
        (Need::Owner, "Owners only"),
    ] {
        let [runners, wheel] = ["runner", "wheel"].map(|family| {
            list(
                RUNNERS
                    .iter()
                    .filter(|it| it.1 == need && family_of(it.0) == family)
                    .map(|it| it.0),
            )
        });
        if !runners.is_empty() || !wheel.is_empty() {
            page += &format!("| {who} | {runners} | {wheel} |\n");
        }
    }
    page += "\n## Options of a job\n\n| Option | Also needs |\n|---|---|\n";
    for (name, setting) in SETTINGS {
        match setting {
            Setting::Free => {}
            Setting::Shell => page += &format!("| `{name}` | `cmd.run`, for that command |\n"),
            Setting::Privilege(it) => {
                page += &format!("| `{name}` | `allow:{it}`, or `salt.cmd` |\n")
            }
        }
    }
    let free = SETTINGS.iter().filter(|it| it.1 == Setting::Free).map(|it| it.0);
    page + &format!("| {} | Nothing |\n", list(free))
}

#[test]
fn the_manual_lists_every_permission() {
    if std::env::var_os("PINCH_BLESS").is_some() {
        fs::write(PAGE, page()).unwrap();
    }
    let is_current = fs::read_to_string(PAGE).unwrap() == page();
    assert!(is_current, "run PINCH_BLESS=1 cargo test -p pinch-master --test access");
}

#[test]
fn the_roles_name_only_functions_that_exist() {
    for name in VIEWER_FUNCTIONS.iter().chain(OPERATOR_FUNCTIONS) {
        assert!(pinch_catalog::REGISTRY.function(name).is_some(), "{name}");
    }
}
