//! Where a section's entries come from: the pillar, the config over that, and edits over both.

use std::fs::File;
use std::path::PathBuf;

use pinch_config::{Config, Name, key};
use pinch_os::durable;
use pinch_runtime::{Cx, Doing, ErrorKind, Result, fail, saved};
use pinch_value::{Map, Value, map};

/// A mapping of named entries, by its key in the config and the pillar.
#[derive(Clone, Copy)]
pub struct Section(&'static str, Name);

pub const SCHEDULE: Section = Section::of(key::schedule);
pub const BEACONS: Section = Section::of(key::beacons);

/// Switches a whole section, and stands among its entries.
pub(crate) const ENABLED: &str = "enabled";

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Edits {
    pub saved: Map,
    /// These last until the daemon next starts. Null hides an entry.
    pub passing: Map,
}

impl Section {
    const fn of(key: Name) -> Self {
        Self(key.as_str(), key)
    }

    fn folder(config: &Config) -> PathBuf {
        config.state_dir().join("edits")
    }

    fn read_edits(self, config: &Config) -> Result<Edits> {
        let stored =
            saved::load_with_spare(&Self::folder(config).join(self.0))?.unwrap_or_default();
        let part = |name| stored.get(name).and_then(Value::as_map).cloned().unwrap_or_default();
        Ok(Edits { saved: part("saved"), passing: part("passing") })
    }

    pub(crate) fn edits(self, config: &Config) -> Edits {
        self.read_edits(config).inspect_err(|error| log::warn!("{error}")).unwrap_or_default()
    }

    fn rewrite(self, config: &Config, change: &dyn Fn(&mut Edits)) -> Result<()> {
        let folder = Self::folder(config);
        let turn = durable::private_folder(&folder).and_then(|()| File::open(&folder));
        let _turn = turn.and_then(|it| it.lock().map(|()| it)).doing("lock", folder.display())?;
        let before = self.read_edits(config)?;
        let mut edits = before.clone();
        change(&mut edits);
        if edits == before {
            return Ok(());
        }
        let stored = map! { "saved" => edits.saved, "passing" => edits.passing };
        saved::save_with_spare(&folder.join(self.0), &stored.into())
    }

    /// Drops the edits that were not to outlast the last daemon.
    pub fn start_afresh(self, config: &Config) {
        if !self.edits(config).passing.is_empty()
            && let Err(error) = self.rewrite(config, &|edits| edits.passing = Map::new())
        {
            log::warn!("{error}");
        }
    }

    /// The entries in force.
    pub fn merged(self, config: &Config, pillar: &Map) -> Map {
        let mut entries = Map::new();
        for source in [pillar.get(self.0).unwrap_or(&Value::Null), config.get(self.1)] {
            match source {
                Value::Map(source) => entries.extend(source),
                Value::Null => {}
                other => log::warn!("{} must be a mapping, not {}", self.0, other.kind()),
            }
        }
        let Edits { saved, passing } = self.edits(config);
        entries.extend(saved.into_iter().chain(passing));
        entries.retain(|_, entry| !entry.is_null());
        entries
    }

    /// The entries from `source`, which is `pillar` or `opts`, or from everywhere.
    pub(crate) fn entries(self, cx: &Cx, source: Option<&str>) -> Result<Map> {
        let pillar = match source {
            Some("opts") => return Ok(self.merged(cx.config(), &Map::new())),
            None | Some("pillar") => match cx.host().daemon("pillar.in_force", Map::new()) {
                Err(error) if error.kind == ErrorKind::Offline => Map::clone(&*cx.pillar()?),
                answer => answer?.into_map().unwrap_or_default(),
            },
            Some(other) => fail!("where must be pillar or opts, not {other:?}"),
        };
        Ok(match source {
            Some(_) => pillar.get(self.0).and_then(Value::as_map).cloned().unwrap_or_default(),
            None => self.merged(cx.config(), &pillar),
        })
    }

    pub(crate) fn entry(self, cx: &Cx, name: &str) -> Result<Option<Value>> {
        Ok(self.entries(cx, None)?.remove(name))
    }

    /// Sets an entry, or with null removes it. One from the config comes back at the next start.
    pub(crate) fn set(self, cx: &Cx, name: &str, entry: &Value, options: Options) -> Result<()> {
        let is_own = name == ENABLED || self.entries(cx, Some("opts"))?.contains(name);
        // An edit would hide every later change to the pillar.
        if !is_own && self.entry(cx, name)?.is_some() {
            fail!("{name} is in the pillar's {}: change it there", self.0);
        }
        if options.test {
            return Ok(());
        }
        self.edit(cx, &|edits| {
            edits.passing.insert(name, entry);
            if options.persist {
                self.make_last(cx.config(), edits, name);
            }
        })
    }

    /// Makes every passing edit outlast the daemon.
    pub(crate) fn save(self, cx: &Cx) -> Result<()> {
        self.edit(cx, &|edits| {
            for (name, _) in edits.passing.clone() {
                self.make_last(cx.config(), edits, &name.to_string());
            }
        })
    }

    fn make_last(self, config: &Config, edits: &mut Edits, name: &str) {
        match edits.passing.remove(name) {
            Some(Value::Null) => {
                edits.saved.remove(name);
                edits.passing.extend(config.get(self.1).get(name).map(|_| (name, Value::Null)));
            }
            entry => edits.saved.extend(entry.map(|entry| (name, entry))),
        }
    }

    fn edit(self, cx: &Cx, change: &dyn Fn(&mut Edits)) -> Result<()> {
        self.rewrite(cx.config(), change)?;
        cx.tell_daemon("duties.reload", Map::new())
    }

    /// Entries as the `list` functions return them.
    pub(crate) fn listing(self, entries: Map, as_yaml: bool) -> Value {
        match (entries.is_empty(), as_yaml) {
            (true, _) => map! { self.0 => entries }.into(),
            (false, true) => {
                pinch_yaml::dump(&map! { self.0 => entries }.into(), &Default::default()).into()
            }
            (false, false) => entries.into(),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// Only check that the edit could be made.
    pub test: bool,
    pub persist: bool,
}
