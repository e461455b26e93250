//! `pillar.*`: the data that the master, or the local pillar roots, hold for this device.

use std::sync::Arc;

use pinch_runtime::{Cx, Rest, Result, fail, functions};
use pinch_value::{Map, Value, traverse};

use crate::grains::filter_by;
use crate::test::python_type;

const MASK: &str = "**********";

functions! {
    /// Returns the pillar value at a path such as `wifi:ssid`, or `default`. With `merge`, a
    /// mapping or a list is laid over the default.
    ///
    /// As a job's own return, values are masked unless `unmask` is set. Templates and other
    /// functions get them as they are.
    Volatile "pillar.get" fn get(
        cx,
        key: String,
        default: Value = "".into(),
        merge: bool = false,
        merge_nested_lists: Option<bool> = None,
        delimiter: String = ":".into(),
        pillarenv: Option<String> = None,
        saltenv: Option<String> = None,
        unmask: Option<bool> = None,
    ) -> Value {
        let pillar = chosen(cx, saltenv, pillarenv)?;
        let value = match (default, traverse(&pillar, &key, &delimiter).cloned()) {
            (Value::Map(mut base), Some(Value::Map(found))) if merge => {
                let lists = merge_nested_lists.unwrap_or(cx.config().pillar_merge_lists());
                pinch_value::merge(&mut base, found, lists);
                base.into()
            }
            (Value::List(mut base), Some(Value::List(mut found))) if merge => {
                let known: Map = base.iter().map(|item| (item, ())).collect();
                found.retain(|item| known.get_key(item).is_none());
                base.append(&mut found);
                Value::List(base)
            }
            (default, found) => found.unwrap_or(default),
        };
        Ok(shown(cx, value, unmask))
    }

    /// Returns the whole pillar, or only the given keys. `pillar` is merged over it. Values are
    /// masked as for `pillar.get`.
    #[lacks = "pillar_enc"]
    Volatile "pillar.items" fn items(
        cx,
        keys: Rest,
        pillar: Map = Map::new(),
        pillarenv: Option<String> = None,
        saltenv: Option<String> = None,
        unmask: Option<bool> = None,
    ) -> Value {
        let all = if pillar.is_empty() {
            Arc::unwrap_or_clone(chosen(cx, saltenv, pillarenv)?)
        } else {
            cx.load_pillar(saltenv.as_deref(), pillarenv.as_deref(), pillar)?
        };
        let picked = if keys.0.is_empty() { all } else { pick(&all, keys, &"".into(), ":") };
        Ok(shown(cx, picked.into(), unmask))
    }

    /// Returns a mapping of the given keys to their values, masked as for `pillar.get`.
    Volatile "pillar.item" fn item(
        cx,
        keys: Rest,
        default: Value = "".into(),
        delimiter: String = ":".into(),
        pillarenv: Option<String> = None,
        saltenv: Option<String> = None,
        unmask: Option<bool> = None,
    ) -> Value {
        let pillar = chosen(cx, saltenv, pillarenv)?;
        Ok(shown(cx, pick(&pillar, keys, &default, &delimiter).into(), unmask))
    }

    /// Lists the pillar's top-level keys.
    #[lacks = "pillar pillar_enc unmask"]
    Volatile "pillar.ls" fn ls(cx, pillarenv: Option<String> = None, saltenv: Option<String> = None) -> Value {
        Ok(chosen(cx, saltenv, pillarenv)?.keys().collect())
    }

    /// Lists the keys of the mapping at a path.
    #[lacks = "unmask"]
    Volatile "pillar.keys" fn keys(cx, key: String, delimiter: String = ":".into()) -> Value {
        match traverse(&*cx.pillar()?, &key, &delimiter) {
            Some(Value::Map(found)) => Ok(found.keys().collect()),
            Some(_) => fail!("Pillar value in key {key} is not a dict"),
            None => fail!("Pillar key not found: {key}"),
        }
    }

    /// Returns the pillar, or one top-level entry of it, unmasked unless `unmask` is false.
    Volatile "pillar.raw" fn raw(cx, key: Option<String> = None, unmask: bool = true) -> Value {
        let pillar = cx.pillar()?;
        let value = match key {
            Some(key) => pillar.get(&key).cloned().unwrap_or_else(|| Map::new().into()),
            None => Arc::unwrap_or_clone(pillar).into(),
        };
        Ok(shown(cx, value, Some(unmask)))
    }

    /// Returns the pillar, or only the given keys, with each value replaced by its type.
    #[lacks = "pillar pillar_enc unmask"]
    Volatile "pillar.obfuscate" fn obfuscate(
        cx,
        keys: Rest,
        pillarenv: Option<String> = None,
        saltenv: Option<String> = None,
    ) -> Value {
        let all = Arc::unwrap_or_clone(chosen(cx, saltenv, pillarenv)?);
        let mut picked = if keys.0.is_empty() { all } else { pick(&all, keys, &"".into(), ":") }.into();
        replace_scalars(&mut picked, |scalar| Some(format!("<{}>", python_type(scalar))));
        Ok(picked)
    }

    /// As `grains.filter_by`, choosing by the pillar value at the path `pillar`.
    Volatile "pillar.filter_by" fn by_pillar(
        cx,
        lookup_dict: Map,
        pillar: String,
        merge: Value = Value::Null,
        default: Value = "default".into(),
        base: Value = Value::Null,
    ) -> Value {
        filter_by(&lookup_dict, traverse(&*cx.pillar()?, &pillar, ":"), merge, &default, &base)
    }

    /// Fetches the pillar again, for the rest of this job and for the agent's schedules and
    /// beacons. Every job gets a fresh pillar anyway. It returns when the pillar has come, whatever
    /// `wait` says.
    #[lacks = "timeout=30 clean_cache=True"]
    Volatile "saltutil.refresh_pillar" fn refresh(cx, wait: bool = true) -> bool {
        let _ = wait;
        let pillar = cx.set_pillar(cx.load_pillar(None, None, Map::new())?);
        let sections = ["schedule", "beacons", "mine_functions", "proxy", "minion_blackout", "minion_blackout_whitelist", "_errors"].into_iter();
        let sections = sections.filter_map(|name| Some((name, pillar.get(name)?)));
        cx.tell_daemon("pillar.refresh", sections.collect()).map(|()| true)
    }
}

/// The job's pillar, or that of another environment.
fn chosen(cx: &Cx, saltenv: Option<String>, pillarenv: Option<String>) -> Result<Arc<Map>> {
    if saltenv.is_none() && pillarenv.is_none() {
        return cx.pillar();
    }
    cx.load_pillar(saltenv.as_deref(), pillarenv.as_deref(), Map::new()).map(Arc::new)
}

fn pick(pillar: &Map, keys: Rest, default: &Value, delimiter: &str) -> Map {
    let found = |key: &Value| traverse(pillar, &key.to_string(), delimiter).unwrap_or(default);
    keys.0.iter().map(|key| (key, found(key))).collect()
}

/// A job's return is stored and shown, so secrets stay out of it unless they are asked for.
fn shown(cx: &Cx, mut value: Value, unmask: Option<bool>) -> Value {
    if !unmask.unwrap_or(cx.is_nested()) {
        // What went wrong, a hold and the labels are no secrets, and the operator needs them.
        let plain = ["_errors", pinch_runtime::HOLD_KEY, pinch_target::LABELS_KEY]
            .map(|key| (key, value.get(key).cloned()));
        replace_scalars(&mut value, |scalar| scalar.truthy().then(|| MASK.into()));
        for (key, kept) in plain {
            if let Some((pillar, kept)) = value.as_map_mut().zip(kept) {
                pillar.insert(key, kept);
            }
        }
    }
    value
}

fn replace_scalars(value: &mut Value, by: fn(&Value) -> Option<String>) {
    match value {
        Value::List(items) => items.iter_mut().for_each(|item| replace_scalars(item, by)),
        Value::Map(map) => map.iter_mut().for_each(|(_, item)| replace_scalars(item, by)),
        scalar => {
            if let Some(text) = by(scalar) {
                *scalar = text.into();
            }
        }
    }
}
