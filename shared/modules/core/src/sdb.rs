//! `sdb.*`: values that are kept outside the pillar, and named by `sdb://PROFILE/KEY`.

use std::ffi::OsStr;
use std::path::Path;

use pinch_runtime::files::{read_whole, text_of};
use pinch_runtime::{Cx, Doing, Error, Result, fail, functions, process};
use pinch_value::{Map, Value, traverse};

functions! {
    /// Returns the value that `sdb://PROFILE/KEY` names, or None. The profile is a mapping in the
    /// configuration or the pillar: `driver: env` reads the environment, and `driver: yaml` merges
    /// its `files` and reads a path such as `wifi:psk`.
    ///
    /// What is no such URI, or names no profile, is returned as it is, or with `strict` is an error.
    Volatile "sdb.get" fn get(cx, uri: Value, strict: bool = false) -> Value {
        let Some((name, key)) = parts(&uri) else {
            return if strict { Err(Error::invalid("an SDB URI is sdb://PROFILE/KEY")) } else { Ok(uri) };
        };
        match profile(cx, name)? {
            Some(profile) => look_up(cx, &profile, key),
            None if strict => Err(Error::invalid(format!("there is no SDB profile '{name}'"))),
            None => Ok(uri),
        }
    }
}

fn parts(uri: &Value) -> Option<(&str, &str)> {
    uri.as_str()?.strip_prefix("sdb://")?.split_once('/').filter(|(_, key)| !key.is_empty())
}

fn profile(cx: &Cx, name: &str) -> Result<Option<Map>> {
    let find = |data: &Map| data.get(name)?.as_map().filter(|it| it.contains("driver")).cloned();
    match find(cx.config().map()) {
        None => Ok(find(&*cx.pillar()?)),
        found => Ok(found),
    }
}

fn look_up(cx: &Cx, profile: &Map, key: &str) -> Result<Value> {
    match profile.str("driver").unwrap_or_default() {
        "env" => {
            let value = process::environment(cx).remove(OsStr::new(key));
            Ok(value.map(|text| Value::text(text.into_encoded_bytes())).into())
        }
        "yaml" => Ok(traverse(&merged_files(profile)?, key, ":").into()),
        other => fail!("the SDB driver '{other}' is not supported, only env and yaml"),
    }
}

/// A file that is missing is left out, so a site may name one that only some devices have.
fn merged_files(profile: &Map) -> Result<Map> {
    if profile.get("gpg").is_some_and(Value::truthy) {
        fail!("an SDB profile's gpg is not supported: keep encrypted values in the pillar");
    }
    let option = |name| profile.get("merge").and_then(|merge| merge.get(name));
    let mut all = Map::new();
    let files = profile.get("files").and_then(Value::as_list).unwrap_or_default();
    for name in files
        .iter()
        .map(Value::to_string)
        .filter(|it| !matches!(Path::new(it).try_exists(), Ok(false)))
    {
        let text = text_of(read_whole(Path::new(&name), &name)?, &name)?;
        let data = match pinch_yaml::load(&text).doing("read", &name)? {
            Value::Map(data) => data,
            Value::Null => continue,
            other => fail!("{name} must hold a mapping, not {}", other.kind()),
        };
        match option("strategy").and_then(Value::as_str).unwrap_or("smart") {
            "smart" | "recurse" => {
                pinch_value::merge(&mut all, data, option("merge_lists").is_some_and(Value::truthy))
            }
            "overwrite" => all.extend(data),
            other => fail!("an SDB profile merges by smart, recurse or overwrite, not '{other}'"),
        }
    }
    Ok(all)
}
