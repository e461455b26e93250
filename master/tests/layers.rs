//! No import among the master's layers runs upward.

use std::fs;
use std::path::{Path, PathBuf};

/// Each module may use those in earlier rows, and not its neighbours.
const COORDINATOR: &[&[&str]] = &[
    &["limits"],
    &["runtime"],
    &["store"],
    &["messages"],
    &["fleet"],
    &["jobs", "events", "mirror"],
    &["access", "agents", "history", "returners"],
    &["operations"],
    &["control", "reactor", "schedule", "housekeeping"],
    &["console"],
    &["api", "coordinator", "moving"],
    &["cluster"],
];

/// All that a gateway may name. It shares none of the coordinator's state.
const GATEWAY: &[&str] =
    &["limits", "runtime", "store::blobs", "messages", "fleet::Pillars", "fleet::Credential"];
const GATEWAY_RECORDS: &[&str] = &["Blobs", "Body", "EventRow", "Report", "Token"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// Each file's module, with every path from `crate::` in its code. A list in braces is spread out.
fn imports() -> Vec<(String, PathBuf, String)> {
    let (root, mut found) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    for file in sources(&root).into_iter().filter(|it| it.extension().is_some_and(|it| it == "rs"))
    {
        let inner = file.strip_prefix(&root).unwrap();
        let module = inner.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let text = fs::read_to_string(&file).unwrap();
        let code: String =
            text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        let climbs = "super::".repeat(inner.iter().count() - usize::from(file.ends_with("mod.rs")));
        let outside_tests = code.split("#[cfg(test)]").next().unwrap();
        assert!(
            module == "bin" || !outside_tests.contains(&climbs),
            "{inner:?} leaves its module by super::"
        );
        for rest in code.split("crate::").skip(1) {
            let (path, rest) = rest
                .split_at(rest.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap());
            let listed = rest.strip_prefix('{').map_or("", |list| list.split('}').next().unwrap());
            let paths = listed
                .trim_end_matches([',', ' '])
                .split(',')
                .map(|name| format!("{path}{}", name.trim()));
            found.extend(paths.map(|path| (module.to_owned(), inner.to_owned(), path)));
        }
    }
    found
}

fn row_of(module: &str) -> Option<usize> {
    COORDINATOR.iter().position(|row| row.contains(&module))
}

fn may_use(module: &str, path: &str) -> bool {
    let used = path.split("::").next().unwrap();
    match module {
        _ if module == used || module == "daemon" => true,
        "gateway" => {
            let is_record =
                path.strip_prefix("store::").is_some_and(|it| GATEWAY_RECORDS.contains(&it));
            is_record || GATEWAY.iter().any(|allowed| path.starts_with(allowed))
        }
        _ => row_of(used).zip(row_of(module)).is_some_and(|(used, own)| used < own),
    }
}

#[test]
fn no_import_runs_upward() {
    let imports = imports();
    assert!(imports.len() > 300, "only {} imports were found", imports.len());
    let upward: Vec<_> =
        imports.iter().filter(|(module, _, path)| !may_use(module, path)).collect();
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_rule_refuses_what_it_should() {
    let wrong = [
        ("store", "jobs::Spec"),
        ("jobs", "events::Cause"),
        ("fleet", "gateway::Wire"),
        ("gateway", "fleet::Fleet"),
        ("gateway", "store::Store"),
    ];
    assert!(wrong.iter().all(|(module, path)| !may_use(module, path)));
}

#[test]
fn only_the_sqlite_backend_knows_sql() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in sources(&root).into_iter().filter(|it| !it.starts_with(root.join("store/sqlite"))) {
        assert!(!fs::read_to_string(&file).unwrap().contains("rusqlite"), "{file:?}");
    }
}
