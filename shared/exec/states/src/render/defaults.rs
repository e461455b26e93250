//! `defaults.*`: a formula's default settings, and merging others over them.

use pinch_runtime::{Cx, Doing, Result, fail, functions};
use pinch_value::{Map, Value, json, traverse};

functions! {
    /// Looks up `formula:key:key` in the formula's `defaults.yaml` or `defaults.json`.
    Volatile "defaults.get" fn get(cx, key: String, default: Value = "".into()) -> Value {
        let Some((formula, path)) = key.split_once(':') else { return load(cx, &key) };
        let settings = load(cx, formula)?;
        Ok(settings.as_map().and_then(|map| traverse(map, path, ":")).cloned().unwrap_or(default))
    }

    /// Merges `src` into `dest` and returns it. In a template, `dest` itself is changed unless
    /// `in_place` is false.
    Volatile "defaults.merge" fn merge(
        _cx,
        dest: Option<Map>,
        src: Option<Map>,
        merge_lists: bool = false,
        in_place: bool = true,
        convert_none: bool = true,
    ) -> Map {
        let mut dest = or_empty(dest, "dest", convert_none && !in_place)?;
        pinch_value::merge(&mut dest, or_empty(src, "src", convert_none)?, merge_lists);
        Ok(dest)
    }

    /// Gives each entry of `dest` the settings of `defaults` that it lacks. In a template, `dest`
    /// itself is changed unless `in_place` is false.
    Volatile "defaults.update" fn update(
        _cx,
        dest: Option<Map>,
        defaults: Option<Map>,
        merge_lists: bool = true,
        in_place: bool = true,
        convert_none: bool = true,
    ) -> Map {
        let mut dest = or_empty(dest, "dest", convert_none && !in_place)?;
        let defaults = or_empty(defaults, "defaults", convert_none)?;
        for (name, entry) in dest.iter_mut() {
            let mut merged = defaults.clone();
            match std::mem::take(entry) {
                Value::Map(own) => pinch_value::merge(&mut merged, own, merge_lists),
                Value::Null if convert_none => {}
                other => fail!("the entry {name} must be a mapping, not {}", other.kind()),
            }
            *entry = merged.into();
        }
        Ok(dest)
    }

    /// Copies a value, so that a template can change one and not the other.
    Volatile "defaults.deepcopy" fn deepcopy(_cx, source: Value) -> Value { Ok(source) }
}

fn or_empty(given: Option<Map>, name: &str, may_be_null: bool) -> Result<Map> {
    if given.is_none() && !may_be_null {
        fail!("{name} must be a mapping, not null");
    }
    Ok(given.unwrap_or_default())
}

fn load(cx: &Cx, formula: &str) -> Result<Value> {
    for extension in ["yaml", "json"] {
        let url = format!("salt://{formula}/defaults.{extension}");
        if let Some(bytes) = cx.files().try_read(&url, &cx.saltenv(None))? {
            let text = &pinch_runtime::files::text_of(bytes, &url)?;
            return match extension {
                "yaml" => pinch_yaml::load(text).doing("read", &url),
                _ => json::parse(text).doing("read", &url),
            };
        }
    }
    Ok(Value::Null)
}
