//! The packages that a call names, and the version that it wants of each.

use std::cmp::Ordering;
use std::fmt::{self, Display};

use pinch_runtime::{Error, Result};
use pinch_value::Value;

use super::Packages;
use super::version::{Bound, without_epoch};

const OPERATORS: &[&str] = &["==", "!=", "<=", ">=", "<", ">", "="];

#[derive(Clone, Debug, Default)]
pub struct Target {
    pub name: String,
    /// The version as it was given; empty for any.
    pub version: String,
    /// All must hold.
    pub bounds: Vec<Bound>,
    /// A package file to install it from.
    pub source: Option<String>,
    /// The release to take it from, given as `name/release`.
    pub release: Option<String>,
}

/// A package name and nothing else: to apt, `name-` means "remove" and `name/x` picks a release.
pub fn check_name(name: &str) -> Result<&str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "+-._:".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if !starts_well || name.ends_with('-') || !name.chars().all(plain) {
        return Err(Error::invalid(format!(
            "{name:?} is not a package name; give a version with 'version', and \
             several packages with 'pkgs'"
        )));
    }
    Ok(name)
}

impl Target {
    pub fn new(name: &str, version: &str) -> Result<Self> {
        let bounds = Bound::parse_all(if version == "latest" { "" } else { version }, OPERATORS)?;
        let (name, release) = name.split_once('/').map_or((name, None), |it| (it.0, Some(it.1)));
        if check_name(&name.replace(['*', '?'], "x")).is_err() {
            check_name(name)?;
        }
        let release = release.map(check_name).transpose()?.map(Into::into);
        Ok(Self { name: name.into(), version: version.into(), bounds, source: None, release })
    }

    pub fn is_glob(&self) -> bool {
        self.name.contains(['*', '?'])
    }

    /// The same package at another version.
    pub fn at(&self, version: &str) -> Result<Self> {
        let Self { source, release, .. } = self.clone();
        Ok(Self { source, release, ..Self::new(&self.name, version)? })
    }

    /// From Salt's arguments: `pkgs`, whose items are names or `{name: version}`, or else `name`,
    /// which may be several with commas between.
    pub fn list(name: &str, version: Option<String>, pkgs: Option<Value>) -> Result<Vec<Self>> {
        let Some(pkgs) = pkgs else {
            let version = version.unwrap_or_default();
            return name.split(',').map(|name| Self::new(name.trim(), &version)).collect();
        };
        pairs(&pkgs).iter().map(|(name, version)| Self::new(name, version)).collect()
    }

    /// As [`list`](Self::list), or from `sources`, a list of `{name: file}`.
    pub fn list_or_files(
        name: &str,
        version: Option<String>,
        pkgs: Option<Value>,
        sources: Option<Value>,
    ) -> Result<Vec<Self>> {
        let Some(sources) = sources else {
            return Self::list(name, version, pkgs);
        };
        if pkgs.is_some() {
            return Err(Error::invalid(r#"Only one of "pkgs" and "sources" is permitted."#));
        }
        let target = |(name, source): (String, String)| {
            if source.is_empty() {
                return Err(Error::invalid("each item of 'sources' must be NAME: FILE"));
            }
            Ok(Self { source: Some(source), ..Self::new(&name, "")? })
        };
        pairs(&sources).into_iter().map(target).collect()
    }

    /// The one version that is wanted, if that is how it was given.
    pub fn exact(&self) -> Option<&str> {
        match self.bounds.as_slice() {
            [Bound { operator: "==", version }] if !version.contains('*') => Some(version),
            _ => None,
        }
    }

    /// Whether a version will do. Unless `ignore_epoch` is given, an epoch counts only against a
    /// bound that has one.
    pub fn accepts(
        &self,
        packages: &Packages,
        found: &str,
        ignore_epoch: Option<bool>,
    ) -> Result<bool> {
        for bound in &self.bounds {
            let wanted = bound.version.as_str();
            let (found, wanted) = match ignore_epoch.unwrap_or(!wanted.contains(':')) {
                true => (without_epoch(found), without_epoch(wanted)),
                false => (found, wanted),
            };
            let order = match wanted.contains('*') && pinch_pattern::glob(wanted, found) {
                true => Ordering::Equal,
                // Outside a pattern's range, and so never equal to it.
                false if wanted.contains('*') => packages
                    .compare(found, wanted.trim_end_matches(['*', '.']))?
                    .then(Ordering::Less),
                false => packages.compare(found, wanted)?,
            };
            if !bound.allows(order) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.version.starts_with(char::is_alphanumeric) { "=" } else { "" };
        write!(out, "{}{sign}{}", self.name, self.version)
    }
}

/// Flattens names and `{name: value}` maps; a missing value is empty.
fn pairs(list: &Value) -> Vec<(String, String)> {
    let text = |value: &Value| if value.is_null() { String::new() } else { value.to_string() };
    let mut pairs = Vec::new();
    for item in list.as_list().unwrap_or(std::slice::from_ref(list)) {
        match item.as_map() {
            Some(map) => pairs.extend(map.iter().map(|(name, value)| (text(name), text(value)))),
            None => pairs.push((text(item), String::new())),
        }
    }
    pairs
}

pub fn names(targets: &[Target]) -> Vec<String> {
    targets.iter().map(|target| target.name.clone()).collect()
}

/// For a comment: `curl, vim=2:9.0`.
pub fn summary(targets: &[Target]) -> String {
    targets.iter().map(Target::to_string).collect::<Vec<_>>().join(", ")
}
