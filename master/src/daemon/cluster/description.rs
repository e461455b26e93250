//! Hashes what each master reads from its own disk, and should have as the others do.

use pinch_config::{Config, Name, key};
use pinch_render::Sources;
use pinch_roots::{Digest, Roots};
use pinch_value::{Map, Value, map};

fn hash(value: impl Into<Value>) -> String {
    Digest::of(value.into().repr().to_string().as_bytes()).to_string()
}

/// The paths of the roots themselves may differ.
fn tree(roots: &Roots) -> String {
    let Ok(manifest) = roots.manifest() else { return hash("unreadable") };
    let environment = |name: String| {
        let files = manifest.entries(&name, "").filter_map(|(path, it)| Some((path, it.file?)));
        let files: Value = files.map(|(path, file)| format!("{} {path}", file.sha256)).collect();
        Value::List(vec![name.into(), files])
    };
    hash(manifest.environments().into_iter().map(environment).collect::<Value>())
}

/// The rules, with what their files hold. Those in the file roots are hashed there.
fn rules(config: &Config) -> String {
    let rules = crate::reactor::configured(config).unwrap_or_default().into_iter().map(|rule| {
        if rule.file.starts_with("salt://") {
            return format!("{} {}", rule.tag, rule.file);
        }
        let files = pinch_roots::glob_paths(rule.file.as_ref());
        let texts = files.iter().map(|file| Digest::of(&std::fs::read(file).unwrap_or_default()));
        texts.fold(rule.tag, |line, digest| format!("{line} {digest}"))
    });
    hash(rules.collect::<Value>())
}

/// It blocks.
pub fn describe(config: &Config, sources: &Sources) -> Map {
    let keys = |keys: &[Name]| hash(keys.iter().map(|key| config.get(*key)).collect::<Value>());
    map! {
        "file_roots" => tree(&sources.files()),
        "pillar_roots" => tree(&Roots::pillar(config)),
        "reactor" => rules(config),
        "grants" => keys(&[key::external_auth, key::publisher_acl, key::peer, key::peer_run]),
        // Not part of `grants`, whose hash an older master must arrive at too.
        "publisher_acl_blacklist" => keys(&[key::publisher_acl_blacklist]),
        "permissive_acl" => keys(&[key::permissive_acl]),
        "nodegroups" => keys(&[key::nodegroups]),
        "schedule" => keys(&[key::schedule]),
        "auto_accept" => keys(&[key::auto_accept]),
        "cluster_lease_time" => keys(&[key::cluster_lease_time]),
    }
}
