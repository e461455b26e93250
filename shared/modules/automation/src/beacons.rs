//! `beacons.*`: looks at and edits what this device watches.

use pinch_beacons::Beacons;
use pinch_custom::{Kind, is_synced, run_beacon};
use pinch_runtime::{Cx, Error, Result, fail, functions};
use pinch_value::{Map, Value, map};

use crate::outcome::{Done, outcome, unchanged};
use crate::schedule::position;
use crate::section::{BEACONS, ENABLED, Options};

functions! {
    /// Lists the beacons.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Volatile "beacons.list" fn list(cx, return_yaml: bool = true, include_pillar: bool = true, include_opts: bool = true) -> Value {
        let entries = match (include_pillar, include_opts) {
            (true, true) => BEACONS.entries(cx, None)?,
            (true, false) => BEACONS.entries(cx, Some("pillar"))?,
            (false, true) => BEACONS.entries(cx, Some("opts"))?,
            (false, false) => Map::new(),
        };
        Ok(BEACONS.listing(entries, return_yaml))
    }

    /// Lists the kinds of beacon that this device has, users' own too.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Volatile "beacons.list_available" fn list_available(cx, return_yaml: bool = true) -> Value {
        let own = pinch_custom::list(cx, Kind::Beacons);
        let own = own.iter().filter_map(|function| function.name.strip_suffix(".beacon"));
        let mut names = Map::new();
        for name in pinch_beacons::built_in().map(|name| -> &str { name }).chain(own) {
            names.insert(name, ());
        }
        names.sort();
        let names: Value = names.keys().collect();
        Ok(if return_yaml { pinch_yaml::dump(&map! { "beacons" => names }.into(), &Default::default()).into() } else { names })
    }

    /// Removes every beacon that is not from the pillar, as `beacons.delete` would.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Durable "beacons.reset" fn reset(cx, test: bool = false) -> Map {
        for name in BEACONS.entries(cx, Some("opts"))?.keys() {
            BEACONS.set(cx, &name.to_string(), &Value::Null, Options { test, persist: false })?;
        }
        outcome(unchanged(if test { "Beacons would be reset." } else { "Beacon configuration reset." }))
    }

    /// Says why each beacon of the pillar and the config that would not run would not. `state.lint`
    /// asks this.
    Volatile "beacons.check" fn check(cx) -> Vec<String> {
        let all = BEACONS.merged(cx.config(), &*cx.pillar()?);
        let beacons = all.iter().filter(|(name, _)| name.as_str() != Some(ENABLED));
        Ok(beacons.filter_map(|(name, settings)| fault(cx, &name.to_string(), settings)).collect())
    }

    /// Adds a beacon with this list of settings, until the agent next starts or `beacons.save`.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Durable "beacons.add" fn add(cx, name: String, beacon_data: Value, test: bool = false) -> Map {
        if find(cx, &name)?.is_some() {
            return outcome(unchanged(format!("Beacon {name} is already configured.")));
        }
        outcome(edit(cx, &name, &beacon_data, ("Added", "added"), test))
    }

    /// Replaces a beacon's settings.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Durable "beacons.modify" fn modify(cx, name: String, beacon_data: Value, test: bool = false) -> Map {
        outcome(existing(cx, &name).and_then(|_| edit(cx, &name, &beacon_data, ("Modified", "modified"), test)))
    }

    /// Removes a beacon. One that is in the config comes back when the agent next starts.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Durable "beacons.delete" fn delete(cx, name: String, test: bool = false) -> Map {
        outcome(existing(cx, &name).and_then(|_| edit(cx, &name, &Value::Null, ("Deleted", "deleted"), test)))
    }

    /// Makes the changes to beacons outlast a restart.
    #[lacks = "include_opts=True"]
    #[ignores = "*"]
    Durable "beacons.save" fn save(cx) -> Map {
        outcome(BEACONS.save(cx).and_then(|()| unchanged("Beacons saved.")))
    }

    /// Lets the beacons run again.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Durable "beacons.enable" fn enable(cx, test: bool = false) -> Map {
        outcome(switch_all(cx, true, test))
    }

    /// Stops all beacons.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Durable "beacons.disable" fn disable(cx, test: bool = false) -> Map {
        outcome(switch_all(cx, false, test))
    }

    /// Lets one beacon run again.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Durable "beacons.enable_beacon" fn enable_beacon(cx, name: String, test: bool = false) -> Map {
        outcome(switch_one(cx, &name, true, test))
    }

    /// Stops one beacon.
    #[lacks = "timeout"]
    #[ignores = "*"]
    Durable "beacons.disable_beacon" fn disable_beacon(cx, name: String, test: bool = false) -> Map {
        outcome(switch_one(cx, &name, false, test))
    }
}

pub(crate) fn find(cx: &Cx, name: &str) -> Result<Option<Value>> {
    Ok(BEACONS.entry(cx, name)?.filter(|_| name != ENABLED))
}

fn existing(cx: &Cx, name: &str) -> Result<Value> {
    find(cx, name)?.ok_or_else(|| Error::failed(format!("Beacon {name} is not configured.")))
}

pub(crate) fn store(cx: &Cx, name: &str, settings: &Value, options: Options) -> Result<()> {
    if name == ENABLED {
        fail!("{name:?} cannot be a beacon's name");
    }
    if let Some(fault) = fault(cx, name, settings) {
        return Err(Error::invalid(fault));
    }
    BEACONS.set(cx, name, settings, options)
}

fn fault(cx: &Cx, name: &str, settings: &Value) -> Option<String> {
    if settings.is_null() {
        return None;
    }
    let mut items = settings.as_list().unwrap_or_default().iter();
    let module = items.find_map(|item| item.get("beacon_module")?.as_str()).unwrap_or(name);
    let custom = is_synced(cx.config(), Kind::Beacons, Some(module)).then_some(run_beacon as _);
    Beacons::new(&map! { name => settings }, custom).1.first().map(ToString::to_string)
}

fn edit(cx: &Cx, name: &str, settings: &Value, words: (&str, &str), test: bool) -> Result<Done> {
    store(cx, name, settings, Options { test, persist: false })?;
    let (opening, word) = words;
    if test {
        return unchanged(format!("Beacon: {name} would be {word}."));
    }
    Ok((format!("{opening} beacon: {name}."), map! { name => word }))
}

fn switch_all(cx: &Cx, on: bool, test: bool) -> Result<Done> {
    BEACONS.set(cx, ENABLED, &on.into(), Options { test, persist: false })?;
    let (opening, word) = position(on);
    unchanged(match test {
        true => format!("Beacons would be {word}."),
        false => format!("{opening} beacons on minion."),
    })
}

fn switch_one(cx: &Cx, name: &str, on: bool, test: bool) -> Result<Done> {
    let mut items = match existing(cx, name)? {
        Value::List(items) => items,
        single => vec![single],
    };
    items.retain_mut(|item| {
        item.as_map_mut().is_none_or(|it| it.remove(ENABLED).is_none() || !it.is_empty())
    });
    items.push(map! { ENABLED => on }.into());
    edit(cx, name, &items.into(), position(on), test)
}
