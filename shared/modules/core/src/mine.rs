//! `mine.*`: results that a device leaves with the master for other devices to read.
//!
//! A masterless device keeps its own on disk, and is the only one that a lookup can find.

use std::path::PathBuf;

use pinch_runtime::{Args, Cx, Error, Extra, Rest, Result, args, functions, saved};
use pinch_value::{Map, Value, map};

use crate::matching::is_selected;

functions! {
    /// Runs a function, or `mine_function` if given, and stores its result under `name`.
    Durable "mine.send" fn send(cx, name: String, args: Rest, kwargs: Extra) -> bool {
        let (function, args) = call_of(&name, Args { positional: args.0, named: kwargs.0 })?;
        store(cx, map! { &name => cx.permitting(&function)?.call(&function, args)? }, false)
    }

    /// Runs the `mine_functions` of the configuration and the pillar, or those given, and stores
    /// their results. `clear` drops all others. One that fails fails the job, after the rest are
    /// stored.
    Volatile "mine.update" fn update(cx, clear: bool = false, mine_functions: Value = Value::Null) -> Option<bool> {
        let definitions = match mine_functions {
            Value::List(names) => names.into_iter().map(|name| (name, ())).collect(),
            Value::Map(given) => given,
            Value::Null => configured(cx)?,
            _ => return Err(Error::invalid("mine_functions must be a list or a mapping")),
        };
        if definitions.is_empty() && !clear {
            return Ok(None);
        }
        let (mut data, mut failures) = (Map::new(), Vec::new());
        for (name, definition) in definitions {
            let call = call_of(&name.to_string(), arguments(definition));
            match call.and_then(|(function, args)| cx.permitting(&function)?.call(&function, args)) {
                Ok(result) => drop(data.insert(name, result)),
                Err(error) => failures.push(format!("mine function {name}: {error}")),
            }
        }
        store(cx, data, clear)?;
        if failures.is_empty() { Ok(Some(true)) } else { Err(Error::failed(failures.join("; "))) }
    }

    /// Returns what the targeted devices have stored under `fun`, by id. With several names, in a
    /// list or comma-separated, it returns that for each name.
    Volatile "mine.get" fn get(
        cx,
        tgt: Value,
        fun: Value,
        tgt_type: String = "glob".into(),
        exclude_minion: bool = false,
    ) -> Map {
        let names: Vec<String> = match &fun {
            Value::List(names) => names.iter().map(Value::to_string).collect(),
            text => text.to_string().split(',').map(Into::into).collect(),
        };
        let mut by_name = Map::new();
        for name in &names {
            let mut by_id = look_up(cx, &tgt, &tgt_type, name)?;
            by_id.retain(|id, _| !exclude_minion || id.as_str() != Some(cx.id()));
            if names.len() == 1 && fun.as_list().is_none() {
                return Ok(by_id);
            }
            by_name.extend((!by_id.is_empty()).then_some((name, by_id)));
        }
        Ok(by_name)
    }

    /// Drops what this device has stored under `fun`.
    Volatile "mine.delete" fn delete(cx, fun: String) -> bool {
        if !cx.is_masterless() {
            return cx.host().request("mine.delete", map! { "fun" => fun }).map(|_| true);
        }
        let mut data = local_data(cx);
        data.remove(&fun);
        store(cx, data, true)
    }

    /// Drops all that this device has stored.
    Volatile "mine.flush" fn flush(cx) -> bool {
        store(cx, Map::new(), true)
    }

    /// Returns those of the configured `mine_functions` whose function exists.
    Volatile "mine.valid" fn valid(cx) -> Map {
        let mut definitions = configured(cx)?;
        definitions.retain(|name, definition| {
            let call = call_of(&name.to_string(), arguments(definition.clone()));
            call.is_ok_and(|(function, _)| cx.has_function(&function))
        });
        Ok(definitions)
    }
}

fn configured(cx: &Cx) -> Result<Map> {
    Ok(cx.call("config.merge", args!["mine_functions"])?.into_map().unwrap_or_default())
}

/// A definition is a mapping of named arguments, or a list in which each mapping holds some.
fn arguments(definition: Value) -> Args {
    let mut args = Args::default();
    let items = if let Value::List(items) = definition { items } else { vec![definition] };
    for item in items {
        match item {
            Value::Null => {}
            Value::Map(named) => args.named.extend(named),
            positional => args.positional.push(positional),
        }
    }
    args
}

/// The function behind a mine entry, and its own arguments.
fn call_of(name: &str, mut args: Args) -> Result<(String, Args)> {
    if args.named.contains("allow_tgt") {
        return Err(Error::invalid("allow_tgt is not supported: every device can read the mine"));
    }
    Ok((args.named.remove("mine_function").map_or(name.into(), |it| it.to_string()), args))
}

fn local_path(cx: &Cx) -> PathBuf {
    cx.config().cachedir().join("mine")
}

fn local_data(cx: &Cx) -> Map {
    saved::load(&local_path(cx)).and_then(Value::into_map).unwrap_or_default()
}

fn store(cx: &Cx, data: Map, clear: bool) -> Result<bool> {
    if !cx.is_masterless() {
        return cx
            .host()
            .request("mine.set", map! { "data" => data, "clear" => clear })
            .map(|_| true);
    }
    let before = local_data(cx);
    let mut after = if clear { Map::new() } else { before.clone() };
    after.extend(data);
    if after != before {
        saved::save(&local_path(cx), &after.into())?;
    }
    Ok(true)
}

fn look_up(cx: &Cx, target: &Value, kind: &str, name: &str) -> Result<Map> {
    if cx.is_masterless() {
        let own = if is_selected(cx, target, kind, ":", None)? {
            local_data(cx).remove(name)
        } else {
            None
        };
        return Ok(own.map(|data| (cx.id(), data)).into_iter().collect());
    }
    let args = map! { "tgt" => target, "tgt_type" => kind, "fun" => name };
    Ok(cx.host().request("mine.get", args)?.into_map().unwrap_or_default())
}
