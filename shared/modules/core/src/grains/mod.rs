//! `grains.*`: the facts that a device knows about itself.

mod addresses;
mod collect;
mod distribution;
pub(crate) mod edit;
mod fit;
mod hardware;
mod machine;
mod software;

use pinch_runtime::{Rest, Result, fail, functions};
use pinch_value::{Map, Value, merge, traverse};

pub use collect::{boot_id, collect, refresh, run_custom};

functions! {
    /// Returns all grains.
    #[lacks = "sanitize"]
    Instant "grains.items" fn items(cx) -> Map {
        Ok(Map::clone(&cx.grains()))
    }

    /// Returns the grains that are named.
    #[lacks = "sanitize"]
    #[ignores = "*"]
    Instant "grains.item" fn item(
        cx,
        args: Rest,
        default: Value = "".into(),
        delimiter: String = ":".into(),
    ) -> Map {
        let grains = cx.grains();
        let find = |key: &Value| traverse(&grains, &key.to_string(), &delimiter).unwrap_or(&default);
        Ok(args.0.iter().map(|key| (key, find(key))).collect())
    }

    /// Returns one grain. A key such as `dns:nameservers:0` reaches into it.
    #[lacks = "ordered=True"]
    Instant "grains.get" fn get(
        cx,
        key: String,
        default: Value = "".into(),
        delimiter: String = ":".into(),
    ) -> Value {
        Ok(traverse(&cx.grains(), &key, &delimiter).cloned().unwrap_or(default))
    }

    /// Lists the grains' names.
    Instant "grains.ls" fn ls(cx) -> Value {
        let mut grains = Map::clone(&cx.grains());
        grains.sort();
        Ok(grains.keys().collect())
    }

    /// Whether there is such a grain.
    Instant "grains.has_value" fn has_value(cx, key: String) -> bool {
        Ok(traverse(&cx.grains(), &key, ":").is_some())
    }

    /// Whether a grain and a value are the same as text.
    Instant "grains.equals" fn equals(cx, key: String, value: Value) -> bool {
        let found = traverse(&cx.grains(), &key, ":").map(Value::to_string);
        Ok(found.unwrap_or_default() == value.to_string())
    }

    /// Collects the grains again, with those of users' own modules, and tells the master.
    #[lacks = "clean_pillar_cache"]
    Volatile "saltutil.refresh_grains" fn refresh_grains(cx, refresh_pillar: bool = true) -> bool {
        collect::refresh_with_pillar(cx, refresh_pillar).map(|()| true)
    }

    /// Picks the entry of `lookup_dict` whose key, a glob, matches a grain, or else the entry named
    /// by `default`. It is laid over the entry named by `base`, and `merge` is laid over it.
    Instant "grains.filter_by" fn by_grain(
        cx,
        lookup_dict: Map,
        grain: String = "os_family".into(),
        merge: Value = Value::Null,
        default: Value = "default".into(),
        base: Value = Value::Null,
    ) -> Value {
        filter_by(&lookup_dict, traverse(&cx.grains(), &grain, ":"), merge, &default, &base)
    }
}

/// The choice of `grains.filter_by`, for any value to choose by.
pub fn filter_by(
    table: &Map,
    by: Option<&Value>,
    overrides: Value,
    default: &Value,
    base: &Value,
) -> Result<Value> {
    let candidates = by.map_or(&[][..], |by| by.as_list().unwrap_or(std::slice::from_ref(by)));
    let entry_for = |candidate: &Value| {
        let text = candidate.to_string();
        let found = table.iter().find(|(key, _)| pinch_pattern::glob(&key.to_string(), &text));
        found.map(|(_, entry)| entry).filter(|entry| !entry.is_null())
    };
    let chosen = candidates.iter().find_map(entry_for).or_else(|| table.get_key(default));
    let base = table.get_key(base).filter(|_| base.truthy());
    let chosen = match (base.cloned(), chosen.cloned().unwrap_or_default()) {
        (Some(base), Value::Null) => base,
        (Some(Value::Map(base)), Value::Map(chosen)) => laid_over(base, chosen),
        (Some(Value::Map(_)), _) => {
            fail!("filter_by default and look-up values must both be dictionaries.")
        }
        (_, chosen) => chosen,
    };
    match (chosen, overrides) {
        (chosen, overrides) if !overrides.truthy() => Ok(chosen),
        (Value::Null, overrides @ Value::Map(_)) => Ok(overrides),
        (Value::Map(chosen), Value::Map(overrides)) => Ok(laid_over(chosen, overrides)),
        (chosen, Value::Map(_)) => fail!("filter_by cannot merge into {}", chosen.kind()),
        _ => fail!("filter_by merge argument must be a dictionary."),
    }
}

fn laid_over(mut base: Map, top: Map) -> Value {
    merge(&mut base, top, false);
    base.into()
}
