//! Which commit serves which environment, and where its files appear. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use pinch_pattern::{Regex, glob};
use pinch_value::Value;

use crate::remote::{Options, flatten, inner_path};

/// As a branch, whichever is named like the environment. As a tree, that of any other environment.
pub(crate) const ANY: &str = "__env__";

/// A repository's commits, by the names under which the configuration may ask for them.
#[derive(Default)]
pub(crate) struct Refs {
    pub branches: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
    /// Those that the configuration gives by their hash.
    pub hashes: BTreeMap<String, String>,
}

/// A folder of a commit, and where in an environment it appears.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Export {
    pub commit: String,
    pub root: String,
    pub mountpoint: String,
}

#[derive(Clone, Debug)]
struct Source {
    reference: Option<String>,
    root: String,
    mountpoint: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// Set for pillar, which has one branch or [`ANY`].
    pub branch: Option<String>,
    /// The pillar environment of that branch.
    env: Option<String>,
    base: String,
    all_saltenvs: Option<String>,
    fallback: Option<String>,
    /// For an environment that is not among `saltenvs`.
    usual: Source,
    saltenvs: BTreeMap<String, Source>,
    maps_names: bool,
    ref_types: Vec<String>,
    whitelist: Vec<String>,
    blacklist: Vec<String>,
}

impl Layout {
    pub fn read(branch: Option<String>, options: &Options<'_>) -> Result<Self, String> {
        let path = |name| inner_path(name, &options.text(name).unwrap_or_default());
        let usual =
            Source { reference: None, root: path("root")?, mountpoint: path("mountpoint")? };
        let mut saltenvs = BTreeMap::new();
        let own = options.own.get("saltenv").unwrap_or(&Value::Null);
        for (name, settings) in flatten(options.shared_saltenvs())?.into_iter().chain(flatten(own)?)
        {
            let source: &mut Source = saltenvs.entry(name.to_string()).or_insert(usual.clone());
            for (option, value) in flatten(&settings)? {
                match option.as_str() {
                    Some("ref") => source.reference = Some(value.to_string()),
                    Some("root") => source.root = inner_path("root", &value.to_string())?,
                    Some("mountpoint") => {
                        source.mountpoint = inner_path("mountpoint", &value.to_string())?;
                    }
                    _ => {
                        return Err(format!(
                            "a saltenv takes ref, root and mountpoint, not {option}"
                        ));
                    }
                }
            }
        }
        let kinds = ["branch", "tag", "sha"];
        let mut ref_types: Vec<_> =
            options.texts("ref_types").iter().map(|it| it.to_lowercase()).collect();
        if let Some(other) = ref_types.iter().find(|it| !kinds.contains(&it.as_str())) {
            return Err(format!("ref_types may have branch, tag and sha, but not {other}"));
        } else if ref_types.is_empty() {
            ref_types = kinds.map(Into::into).into();
        }
        Ok(Self {
            branch,
            env: options.text("env"),
            base: options.text("base").unwrap_or("master".into()),
            all_saltenvs: options.text("all_saltenvs"),
            fallback: options.text("fallback"),
            usual,
            saltenvs,
            maps_names: !options.get("disable_saltenv_mapping").truthy(),
            ref_types,
            whitelist: options.texts("saltenv_whitelist"),
            blacklist: options.texts("saltenv_blacklist"),
        })
    }

    /// What the configuration names that could be a commit's hash.
    pub fn hashes(&self) -> impl Iterator<Item = &String> {
        let of_saltenvs = self.saltenvs.values().flat_map(|source| &source.reference);
        let others = [&self.branch, &self.all_saltenvs, &self.fallback].into_iter().flatten();
        let named = of_saltenvs.chain(others).chain([&self.base]);
        named.filter(|name| name.len() >= 4 && name.bytes().all(|it| it.is_ascii_hexdigit()))
    }

    pub fn exposes(&self, saltenv: &str) -> bool {
        let matches = |pattern: &String| {
            glob(pattern, saltenv)
                || Regex::new(pattern).is_ok_and(|it| matches!(it.fullmatch(saltenv), Ok(Some(_))))
        };
        if saltenv == ANY {
            return self.whitelist.is_empty() && self.blacklist.is_empty();
        }
        (self.whitelist.is_empty() || self.whitelist.iter().any(matches))
            && !self.blacklist.iter().any(matches)
    }

    /// The branch that the environment `base` is taken from, unless that is hidden or is another's.
    pub fn base_branch(&self) -> Option<&String> {
        let own = self.saltenvs.get("base").and_then(|it| it.reference.as_ref());
        let branch = self.all_saltenvs.as_ref().or(own).unwrap_or(&self.base);
        (self.branch.is_none() && self.exposes("base")).then_some(branch)
    }

    pub fn is_mounted(&self) -> bool {
        !self.usual.mountpoint.is_empty()
    }

    /// The one environment of a pillar remote that has one branch.
    pub fn only_environment(&self) -> Option<&str> {
        let branch = self.branch.as_deref().filter(|branch| *branch != ANY)?;
        Some(self.env.as_deref().unwrap_or(if branch == self.base { "base" } else { branch }))
    }

    /// The environment in which a pillar remote's top file is read, when `asked` is asked for.
    pub fn pillar_environment<'a>(&'a self, asked: &'a str) -> &'a str {
        let own = self.env.as_deref().filter(|env| *env != ANY && self.all_saltenvs.is_none());
        self.only_environment().filter(|env| *env != ANY).or(own).unwrap_or(asked)
    }

    /// What is to be served, `base` first. The error is that a pillar's one branch is missing.
    pub fn exports(&self, refs: &Refs) -> Result<Vec<(String, Export)>, String> {
        let export = |source: &Source, wanted: Option<&String>| {
            let mut names = self.all_saltenvs.iter().chain(wanted).take(1).chain(&self.fallback);
            let commit = names.find_map(|name| self.resolve(name, refs))?.clone();
            Some(Export {
                commit,
                root: source.root.clone(),
                mountpoint: source.mountpoint.clone(),
            })
        };
        if let Some((name, branch)) = self.only_environment().zip(self.branch.as_ref()) {
            let found = export(&self.usual, Some(branch));
            let found = found.ok_or_else(|| format!("it has no branch or tag '{branch}'"))?;
            return Ok(vec![(name.into(), found)]);
        }
        let mut exports = Vec::new();
        for name in ["base".into()].into_iter().chain(self.other_environments(refs)) {
            let source = self.saltenvs.get(&name).unwrap_or(&self.usual);
            let by_name = if name == "base" { &self.base } else { &name };
            let found = export(source, Some(source.reference.as_ref().unwrap_or(by_name)));
            exports.extend(found.filter(|_| self.exposes(&name)).map(|it| (name, it)));
        }
        exports.extend(export(&self.usual, None).map(|it| (ANY.into(), it)));
        Ok(exports)
    }

    fn other_environments(&self, refs: &Refs) -> BTreeSet<String> {
        let is_taken = |name: &&String| {
            **name == self.base
                || self.saltenvs.values().any(|it| it.reference.as_ref() == Some(name))
        };
        let of_kind = |kind: &str| self.ref_types.iter().any(|it| it == kind);
        let branches = refs.branches.keys().filter(|_| of_kind("branch"));
        let named = branches.chain(refs.tags.keys().filter(|_| of_kind("tag")));
        let mapped = named.filter(|name| self.maps_names && !is_taken(name));
        let configured = self.saltenvs.iter().filter(|(_, it)| it.reference.is_some());
        let all = mapped.chain(configured.map(|(name, _)| name));
        all.filter(|name| *name != "base" && !name.starts_with(ANY)).cloned().collect()
    }

    fn resolve<'a>(&self, name: &str, refs: &'a Refs) -> Option<&'a String> {
        self.ref_types.iter().find_map(|kind| match kind.as_str() {
            "branch" => refs.branches.get(name),
            "tag" => refs.tags.get(name),
            _ => refs.hashes.get(name),
        })
    }
}
