//! The manifest for one agent: the environments that it uses in full, and an outline of the rest.
//!
//! So a large environment, or hundreds of git tags, cost nothing to those who do not use them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use pinch_value::{Map, Value};

use crate::limits::{ENTRIES, UNLISTED_ENVIRONMENTS};
use crate::manifest::{Entries, OUTLINE, UNLISTED};
use crate::roots::ANY_ENVIRONMENT;
use crate::{Entry, Roots, Source};

impl Roots {
    /// Answers `files.manifest`.
    pub(crate) fn changes(
        &self,
        from: &dyn Source,
        args: &Map,
        asked: Instant,
    ) -> Result<Value, String> {
        let listed = from.environments();
        let in_use = args.get("saltenvs").and_then(Value::as_list);
        // An agent that names none is too old to ask again, and gets all that fit.
        let needed = args.str("need").or(in_use.is_none().then_some("base"));
        let others: Vec<&str> = match in_use {
            Some(names) => names.iter().filter_map(Value::as_str).collect(),
            None => listed.iter().map(String::as_str).collect(),
        };
        let wanted = needed.into_iter().chain(["base"]).chain(others);
        let serves_any = in_use.is_some() && listed.iter().any(|name| name == ANY_ENVIRONMENT);

        let (mut whole, mut left_out, mut room) = (BTreeMap::new(), Vec::new(), ENTRIES);
        for (name, key) in served(wanted, &listed, serves_any) {
            match from.entries(name, asked) {
                Ok(entries) if entries.len() <= room => {
                    room -= entries.len();
                    whole.insert(key, entries);
                }
                Ok(_) => {
                    left_out.push((name, format!("a manifest has room for {ENTRIES} entries")))
                }
                Err(reason) if needed == Some(name) => return Err(reason),
                Err(reason) => left_out.push((name, reason)),
            }
        }
        let mut environments = Vec::new();
        for name in &listed {
            let entries = whole.remove(name).unwrap_or_else(|| self.outline(from, name).into());
            environments.push((name.clone(), entries));
        }
        environments.extend(whole);

        let for_old_agent = in_use.is_none().then(|| self.settings_with_label_groups(from));
        let settings = for_old_agent.as_ref().unwrap_or(&self.settings);
        let (newest, is_new) = self.history.record(environments, settings);
        for (name, reason) in left_out.iter().filter(|_| is_new) {
            log::warn!("saltenv '{name}' is left out of an agent's list of files: {reason}");
        }
        if args.get("have") == Some(&newest.version()) {
            return Ok(Value::Null);
        }
        let theirs = args.get("have").and_then(|version| self.history.find(version));
        let from_theirs = Value::from(theirs.is_some());
        Ok(vec![from_theirs, newest.changes_since(&theirs.unwrap_or_default())].into())
    }

    pub(crate) fn top_path(&self) -> Option<String> {
        let top = self.settings.str("state_top").unwrap_or("top.sls");
        crate::normal_path(top.strip_prefix("salt://").unwrap_or(top))
    }

    /// It has the top file, because a highstate reads that of every environment.
    fn outline(&self, from: &dyn Source, saltenv: &str) -> Entries {
        let mut entries = Entries::from([(OUTLINE.into(), Entry::default())]);
        if let Some(top) = self.top_path().filter(|_| saltenv != ANY_ENVIRONMENT) {
            let file = from.describe(saltenv, &top);
            entries.insert(top, Entry { file, ..Entry::default() });
        }
        entries
    }
}

/// Each wanted environment that is served, once, with its name in a manifest.
fn served<'a>(
    wanted: impl Iterator<Item = &'a str>,
    listed: &[String],
    serves_any: bool,
) -> Vec<(&'a str, String)> {
    let listed: BTreeSet<&str> = listed.iter().map(String::as_str).collect();
    let (mut seen, mut unlisted, mut served) = (BTreeSet::new(), 0, Vec::new());
    for name in wanted.filter(|name| seen.insert(*name)) {
        if serves_any && (name == ANY_ENVIRONMENT || !listed.contains(name)) {
            // Described in full, `__env__` itself would pass for every other name.
            if name != ANY_ENVIRONMENT && unlisted < UNLISTED_ENVIRONMENTS {
                unlisted += 1;
                served.push((name, [UNLISTED, name].concat()));
            }
        } else if listed.contains(name) {
            served.push((name, name.into()));
        }
    }
    served
}
