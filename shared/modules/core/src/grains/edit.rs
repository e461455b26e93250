//! The `grains.*` functions that change the `grains` file.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use pinch_os::changes;
use pinch_runtime::{Cx, Doing, Error, Result, fail, functions};
use pinch_value::limits::DEPTH;
use pinch_value::{Map, Value, map, traverse};

use super::collect::{file_path, left_out_with, read_file, tell_daemon};
use super::fit;

const FORCE_HINT: &str = "Use 'force=True' to overwrite.";

functions! {
    /// Sets a grain in the `grains` file. With `destructive`, a value of None removes it.
    Durable "grains.setval" fn setval(
        cx,
        key: Value,
        val: Value,
        destructive: bool = false,
        refresh_pillar: bool = true,
    ) -> Map {
        Editor::open(cx)?.store(map! { key => val }, destructive, refresh_pillar)
    }

    /// Sets several grains in the `grains` file.
    Durable "grains.setvals" fn setvals(
        cx,
        grains: Map,
        destructive: bool = false,
        refresh_pillar: bool = true,
    ) -> Map {
        Editor::open(cx)?.store(grains, destructive, refresh_pillar)
    }

    /// Sets a grain or, with a key such as `site:rack`, part of one. It takes `force` to replace a
    /// list or a mapping, or to put one in the place of a plain value.
    Durable "grains.set" fn set(
        cx,
        key: String,
        val: Value = "".into(),
        force: bool = false,
        destructive: bool = false,
        delimiter: String = ":".into(),
    ) -> Map {
        Editor::open(cx)?.set(&Change { key: &key, delimiter: &delimiter, force, destructive }, val)
    }

    /// Sets a grain to None or, with `destructive`, removes it.
    Durable "grains.delval" fn delval(cx, key: String, destructive: bool = false, force: bool = false) -> Map {
        Editor::open(cx)?.set(&Change { key: &key, delimiter: ":", force, destructive }, Value::Null)
    }

    /// Removes a grain. A list or a mapping takes `force`.
    Durable "grains.delkey" fn delkey(cx, key: String, force: bool = false) -> Map {
        Editor::open(cx)?.set(&Change { key: &key, delimiter: ":", force, destructive: true }, Value::Null)
    }

    /// Adds a value, or each of a list, to a list grain. `convert` makes a list of a plain value.
    Durable "grains.append" fn append(
        cx,
        key: String,
        val: Value,
        convert: bool = false,
        delimiter: String = ":".into(),
    ) -> Value {
        let editor = Editor::open(cx)?;
        let mut items = match traverse(&editor.grains, &key, &delimiter).cloned() {
            None => Vec::new(),
            Some(Value::List(items)) => items,
            Some(Value::Null) if convert => Vec::new(),
            Some(one) if convert => vec![one],
            Some(_) => return Ok(format!("The key {key} is not a valid list").into()),
        };
        match val {
            _ if items.contains(&val) => {
                return Ok(format!("The val {val} was already in the list {key}").into());
            }
            Value::List(more) => items.extend(more),
            one => items.push(one),
        }
        editor.replace_list(&key, &delimiter, items)
    }

    /// Takes a value out of a list grain.
    Durable "grains.remove" fn remove(cx, key: String, val: Value, delimiter: String = ":".into()) -> Value {
        let editor = Editor::open(cx)?;
        let mut items = match traverse(&editor.grains, &key, &delimiter).cloned() {
            None => Vec::new(),
            Some(Value::List(items)) => items,
            Some(_) => return Ok(format!("The key {key} is not a valid list").into()),
        };
        let Some(at) = items.iter().position(|item| *item == val) else {
            return Ok(format!("The val {val} was not in the list {key}").into());
        };
        items.remove(at);
        editor.replace_list(&key, &delimiter, items)
    }
}

struct Change<'a> {
    key: &'a str,
    delimiter: &'a str,
    force: bool,
    destructive: bool,
}

/// One change of the `grains` file. Jobs that change it at once take turns, and none is lost.
struct Editor<'a> {
    cx: &'a Cx,
    /// The file's folder, locked.
    turn: File,
    file: Map,
    /// The job's grains, with what other jobs have written to the file since it began.
    grains: Map,
}

impl<'a> Editor<'a> {
    fn open(cx: &'a Cx) -> Result<Self> {
        let path = file_path(cx.config());
        let folder = cx.config().conf_dir();
        let turn = fs::create_dir_all(&folder).and_then(|()| File::open(&folder));
        let turn = turn.doing("write", path.display())?;
        turn.lock().doing("lock", path.display())?;
        let file = read_file(&path)?;
        let mut grains = Map::clone(&cx.grains());
        grains.extend(file.clone());
        grains.extend(cx.config().grains());
        Ok(Self { cx, turn, file, grains })
    }

    fn store(mut self, changes: Map, destructive: bool, refresh_pillar: bool) -> Result<Map> {
        let (mut grains, before) = (Map::clone(&self.cx.grains()), self.file.clone());
        for (key, value) in &changes {
            self.check_effect(key, Some(value).filter(|value| !destructive || !value.is_null()))?;
            for map in [&mut self.file, &mut grains] {
                if destructive && value.is_null() {
                    map.remove_key(key);
                } else {
                    map.insert(key, value);
                }
            }
        }
        self.check_room(before, &changes)?;
        let path = file_path(self.cx.config());
        let path = path.canonicalize().unwrap_or(path);
        let mode = path.metadata().map_or(0o644, |metadata| metadata.permissions().mode());
        let text = pinch_yaml::dump(&self.file.into(), &pinch_yaml::Style::default());
        // A file that could not be read would cost every grain in it.
        pinch_yaml::load(&text).doing("save", "these grains")?;
        changes::announce(&path, changes::Change::Name).doing("write", path.display())?;
        pinch_os::durable::write(&path, text.as_bytes(), mode).doing("write", path.display())?;
        drop(self.turn);
        self.cx.set_grains(grains);
        tell_daemon(self.cx, refresh_pillar)?;
        Ok(changes)
    }

    /// Grains that had no room before do not stand in the way of a change to others.
    fn check_room(&self, before: Map, changes: &Map) -> Result<()> {
        let mut left_out = left_out_with(self.cx.config(), self.file.clone());
        if !left_out.is_empty() {
            let earlier: Map =
                left_out_with(self.cx.config(), before).into_iter().map(|it| (it, ())).collect();
            left_out
                .retain(|name| changes.get_key(name).is_some() || earlier.get_key(name).is_none());
        }
        if !left_out.is_empty() {
            fail!("nothing is changed: {}", fit::excess(&left_out));
        }
        Ok(())
    }

    /// Refuses a change, or with `None` a removal, that the next collection would undo.
    fn check_effect(&self, key: &Value, value: Option<&Value>) -> Result<()> {
        let configured = self.cx.config().grains().get_key(key);
        if configured.is_some() && configured != value {
            fail!(
                "the grain {key} is set under 'grains' in the configuration, which wins over the \
                 grains file: change it there"
            );
        }
        if value.is_none() && self.file.get_key(key).is_none() && self.grains.get_key(key).is_some()
        {
            fail!(
                "the grain {key} is collected, not stored, so it cannot be removed: set it to None"
            );
        }
        Ok(())
    }

    fn replace_list(self, key: &str, delimiter: &str, items: Vec<Value>) -> Result<Value> {
        let change = Change { key, delimiter, force: false, destructive: false };
        match change.applied(&self.grains, items.into())? {
            Ok(grain) => Ok(self.store(grain, false, true)?.into()),
            Err(refusal) => Err(Error::failed(refusal)),
        }
    }

    fn set(self, change: &Change<'_>, value: Value) -> Result<Map> {
        let Change { key, delimiter, force, destructive } = *change;
        let is_nested = |value: &Value| matches!(value, Value::List(_) | Value::Map(_));
        let answer = |result: bool, comment: &str, changes: Map| {
            Ok(map! { "comment" => comment, "changes" => changes, "result" => result })
        };
        let refusal = match traverse(&self.grains, key, delimiter) {
            Some(old) if *old == value && !(destructive && value.is_null()) => {
                return answer(true, "Grain is already set", Map::new());
            }
            Some(old) if !force && is_nested(old) => {
                format!("The key '{key}' exists but is a dict or a list. {FORCE_HINT}")
            }
            Some(old) if !force && !old.is_null() && is_nested(&value) => {
                format!(
                    "The key '{key}' exists and the given value is a dict or a list. {FORCE_HINT}"
                )
            }
            _ => match change.applied(&self.grains, value)? {
                Ok(grain) => return answer(true, "", self.store(grain, destructive, true)?),
                Err(refusal) => refusal,
            },
        };
        answer(false, &refusal, Map::new())
    }
}

impl Change<'_> {
    /// The whole top-level grain with `value` at the key, or why that takes `force`.
    fn applied(&self, grains: &Map, value: Value) -> Result<Result<Map, String>> {
        let steps: Vec<_> = self.key.split(self.delimiter).collect();
        if steps.len() > DEPTH / 4 {
            return Err(Error::invalid(format!("a grain's key has at most {} parts", DEPTH / 4)));
        }
        let mut grain = grains.get(steps[0]).cloned().unwrap_or_default();
        Ok(self.put(&mut grain, &steps, 1, value).map(|()| map! { steps[0] => grain }))
    }

    /// Sets what `steps[at..]` leads to from `place`.
    fn put(
        &self,
        place: &mut Value,
        steps: &[&str],
        at: usize,
        value: Value,
    ) -> Result<(), String> {
        let Some(&step) = steps.get(at) else {
            *place = value;
            return Ok(());
        };
        match place {
            Value::Map(map) if self.destructive && value.is_null() && at + 1 == steps.len() => {
                map.remove(step);
                Ok(())
            }
            Value::Map(map) => self.put(map.slot(step), steps, at + 1, value),
            Value::List(items) => {
                let holds = |item: &Value| item.as_str() == Some(step) || item.get(step).is_some();
                let index = items.iter().position(holds).unwrap_or(items.len());
                items.resize(items.len().max(index + 1), Value::Null);
                self.put(&mut items[index], steps, at, value)
            }
            plain if self.force || plain.is_null() || plain.as_str() == Some(step) => {
                *plain = Map::new().into();
                self.put(plain, steps, at, value)
            }
            plain => Err(format!(
                "The key '{}' value is '{plain}', which is different from the provided key '{step}'. {FORCE_HINT}",
                steps[..at].join(self.delimiter)
            )),
        }
    }
}
