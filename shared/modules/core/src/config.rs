//! `config.*`: a setting from the configuration, the grains or the pillar, whichever has it.

use std::sync::Arc;

use pinch_pattern::glob;
use pinch_runtime::{Cx, Error, Result, args, functions};
use pinch_value::{Map, Value, traverse};

#[derive(Clone, Copy)]
enum Source {
    Opts,
    Grains,
    Pillar,
    /// The pillar's `master` entry.
    Master,
}

functions! {
    /// Returns the value at a path such as `wifi:ssid` from the first of the configuration, the
    /// grains, the pillar and the pillar's `master` entry to have it.
    ///
    /// With `merge` set to `recurse` or `overwrite`, all four are merged first, the earlier winning.
    /// A value `sdb://PROFILE/KEY` is looked up by `sdb.get`, unless a grain holds it.
    Volatile "config.get" fn get(
        cx,
        key: String,
        default: Value = "".into(),
        delimiter: String = ":".into(),
        merge: Option<String> = None,
        omit_opts: bool = false,
        omit_pillar: bool = false,
        omit_master: bool = false,
        omit_grains: bool = false,
    ) -> Value {
        let sources = sources([omit_opts, omit_grains, omit_pillar, omit_master]);
        let at_key = |data: &Map| traverse(data, &key, &delimiter).cloned();
        let found = match merge.as_deref() {
            None => first(cx, &sources, &at_key)?,
            Some(strategy @ ("recurse" | "overwrite")) => {
                let top_key = key.split(&delimiter).next().unwrap_or_default();
                let mut merged = Map::new();
                for source in sources.iter().rev() {
                    let part = source.select(cx, &|name| name == top_key)?;
                    match strategy {
                        "recurse" => pinch_value::merge(&mut merged, part, cx.config().pillar_merge_lists()),
                        _ => merged.extend(part),
                    }
                }
                at_key(&merged)
            }
            Some(_) => return Err(Error::invalid("merge must be 'recurse' or 'overwrite'")),
        };
        let Some(found) = found else { return Ok(default) };
        // On the master a grain is a device's word, which must not name the master's secrets.
        let is_uri = found.as_str().is_some_and(|text| text.starts_with("sdb://"));
        if is_uri && cx.has_function("sdb.get") && at_key(&cx.grains()).as_ref() != Some(&found) {
            return cx.call("sdb.get", args![found]);
        }
        Ok(found)
    }

    /// As `config.get`, for a top-level key taken as it is. With `wildcard` it is a glob, and a
    /// mapping of all that match is returned.
    Volatile "config.option" fn option(
        cx,
        value: String,
        default: Option<Value> = None,
        omit_opts: bool = false,
        omit_grains: bool = false,
        omit_pillar: bool = false,
        omit_master: bool = false,
        omit_all: bool = false,
        wildcard: bool = false,
    ) -> Value {
        let sources = sources([omit_opts, omit_grains, omit_pillar, omit_master].map(|it| it || omit_all));
        if !wildcard {
            let found = first(cx, &sources, &|data| data.get(&value).cloned())?;
            return Ok(found.or(default).unwrap_or_else(|| "".into()));
        }
        let mut found = Map::new();
        for source in sources.iter().rev() {
            found.extend(source.select(cx, &|name| glob(&value, name))?);
        }
        Ok(default.filter(|_| found.is_empty()).unwrap_or(found.into()))
    }

    /// Returns a top-level key of the configuration and the pillar together: lists are joined,
    /// mappings gain the entries they lack, and of anything else the first is taken.
    Volatile "config.merge" fn merge(
        cx,
        value: String,
        default: Value = "".into(),
        omit_opts: bool = false,
        omit_master: bool = false,
        omit_pillar: bool = false,
    ) -> Value {
        let mut merged = Value::Null;
        for (source, omit) in [(Source::Opts, omit_opts), (Source::Master, omit_master), (Source::Pillar, omit_pillar)] {
            let found = if omit { None } else { source.find(cx, &|data| data.get(&value).cloned())? };
            match (&mut merged, found) {
                (Value::Null, Some(found)) => merged = found,
                (Value::List(items), Some(Value::List(more))) => items.extend(more),
                (Value::Map(earlier), Some(Value::Map(later))) => {
                    let earlier_entries = std::mem::replace(earlier, later);
                    earlier.extend(earlier_entries);
                }
                _ => {}
            }
        }
        Ok(if merged.is_null() { default } else { merged })
    }

    /// Returns the whole configuration, with its defaults.
    Instant "config.items" fn items(cx) -> Map {
        Ok(cx.config().map().clone())
    }
}

/// In order of precedence, without those omitted.
fn sources(omitted: [bool; 4]) -> Vec<Source> {
    let all = [Source::Opts, Source::Grains, Source::Pillar, Source::Master];
    all.into_iter().zip(omitted).filter(|(_, omit)| !omit).map(|(source, _)| source).collect()
}

/// The pillar is fetched only if the search gets that far.
fn first(
    cx: &Cx,
    sources: &[Source],
    look: &dyn Fn(&Map) -> Option<Value>,
) -> Result<Option<Value>> {
    sources.iter().find_map(|source| source.find(cx, look).transpose()).transpose()
}

impl Source {
    fn find(self, cx: &Cx, look: &dyn Fn(&Map) -> Option<Value>) -> Result<Option<Value>> {
        let master = |pillar: Arc<Map>| look(pillar.get("master")?.as_map()?);
        Ok(match self {
            Self::Opts => look(cx.config().map()),
            Self::Grains => look(&cx.grains()),
            Self::Pillar => look(&*cx.pillar()?),
            Self::Master => master(cx.pillar()?),
        })
    }

    /// The top-level entries whose names are wanted.
    fn select(self, cx: &Cx, is_wanted: &dyn Fn(&str) -> bool) -> Result<Map> {
        let selected = self.find(cx, &|data| {
            let entries = data.iter().filter(|(name, _)| name.as_str().is_some_and(is_wanted));
            Some(Value::Map(entries.collect()))
        });
        Ok(selected?.and_then(Value::into_map).unwrap_or_default())
    }
}
