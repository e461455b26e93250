//! Keeps grains set, through the `grains.*` functions.

use pinch_runtime::{Error, OneOrMany, Report, Result, Step, args, states};
use pinch_value::{Map, Value, map, traverse};

states! {
    /// Fails unless the grain is set. A name such as `site:rack` is part of a grain.
    "grains.exists" fn exists(step, name: String, delimiter: String = ":".into()) {
        Ok(match (Grain { step, name, delimiter }).value() {
            Some(_) => Report::unchanged("Grain exists"),
            None => Report::failed("Grain does not exist"),
        })
    }

    /// Sets a grain. It takes `force` to replace a list or a mapping, or to put one in the place of
    /// a plain value.
    "grains.present" fn present(step, name: String, value: Value, delimiter: String = ":".into(), force: bool = false) {
        Grain { step, name, delimiter }.present(value, force)
    }

    /// Sets a grain to None or, with `destructive`, removes it. A list or a mapping takes `force`.
    "grains.absent" fn absent(step, name: String, destructive: bool = false, delimiter: String = ":".into(), force: bool = false) {
        Grain { step, name, delimiter }.absent(destructive, force)
    }

    /// Makes sure that a list grain holds a value, or each of a list. It creates the grain.
    "grains.list_present" fn list_present(step, name: String, value: OneOrMany<Value>, delimiter: String = ":".into()) {
        Grain { step, name, delimiter }.list_present(value.0)
    }

    /// Makes sure that a list grain lacks a value, or each of a list.
    "grains.list_absent" fn list_absent(step, name: String, value: OneOrMany<Value>, delimiter: String = ":".into()) {
        Grain { step, name, delimiter }.list_absent(value.0)
    }

    /// Adds a value to a list grain that exists. `convert` makes a list of a plain value.
    "grains.append" fn append(step, name: String, value: Value, convert: bool = false, delimiter: String = ":".into()) {
        Grain { step, name, delimiter }.append(value, convert)
    }
}

struct Grain<'a> {
    step: &'a Step<'a>,
    name: String,
    delimiter: String,
}

impl Grain<'_> {
    fn value(&self) -> Option<Value> {
        traverse(&self.step.grains(), &self.name, &self.delimiter).cloned()
    }

    /// A grain that is missing or empty is an empty list.
    fn items(&self) -> Result<Vec<Value>> {
        match self.value().filter(Value::truthy) {
            Some(Value::List(items)) => Ok(items),
            None => Ok(Vec::new()),
            Some(_) => Err(self.no_list()),
        }
    }

    /// Whether to only report a change. One that the configuration would override goes on to be
    /// refused, so that a test run fails as the real one will.
    fn is_trial(&self) -> bool {
        let top = self.name.split(&self.delimiter).next().unwrap_or_default();
        self.step.test && !self.step.config().grains().contains(top)
    }

    fn no_list(&self) -> Error {
        Error::failed(format_args!("Grain {} is not a valid list", self.name))
    }

    /// Returns the top-level grain as it then is.
    fn set(&self, value: Value, force: bool, destructive: bool) -> Result<Map> {
        let arguments = args![&self.name, value; force = force, destructive = destructive, delimiter = &self.delimiter];
        let mut answer = self.step.call("grains.set", arguments)?.into_map().unwrap_or_default();
        if answer.get("result") != Some(&Value::Bool(true)) {
            return Err(Error::failed(answer.remove("comment").unwrap_or_default()));
        }
        Ok(answer.remove("changes").and_then(Value::into_map).unwrap_or_default())
    }

    /// Makes a change that is reported alike in a test run and a real one.
    fn change(
        &self,
        verb: &str,
        changes: Map,
        make: impl FnOnce() -> Result<Map>,
    ) -> Result<Report> {
        let name = &self.name;
        if self.is_trial() {
            return Ok(Report::pending(format!("Grain {name} is set to be {verb}"), changes));
        }
        make()?;
        Ok(Report::changed(format!("Grain {name} was {verb}"), changes))
    }

    fn present(&self, value: Value, force: bool) -> Result<Report> {
        let name = &self.name;
        Ok(match self.value() {
            Some(old) if old == value => Report::unchanged("Grain is already set"),
            None if self.is_trial() => {
                Report::pending(format!("Grain {name} is set to be added"), map! { "new" => name })
            }
            Some(_) if self.is_trial() => {
                let changes = map! { "changed" => map! { name => value } };
                Report::pending(format!("Grain {name} is set to be changed"), changes)
            }
            _ => Report::changed(
                format!("Set grain {name} to {value}"),
                self.set(value, force, false)?,
            ),
        })
    }

    fn absent(&self, destructive: bool, force: bool) -> Result<Report> {
        let name = &self.name;
        let (verb, changes) = match self.value() {
            None => return Ok(Report::unchanged(format!("Grain {name} does not exist"))),
            Some(_) if destructive => ("deleted", map! { "deleted" => name }),
            Some(Value::Null) => return Ok(Report::unchanged("Grain is already set")),
            Some(_) => ("cleared", map! { "grain" => name, "value" => () }),
        };
        self.change(verb, changes, || self.set(Value::Null, force, destructive))
    }

    fn list_present(&self, wanted: Vec<Value>) -> Result<Report> {
        let (name, mut items) = (&self.name, self.items()?);
        let before = items.len();
        for value in wanted {
            if !items.contains(&value) {
                items.push(value);
            }
        }
        let added = Value::from(items[before..].to_vec());
        if !added.truthy() {
            return Ok(Report::unchanged(format!("Every value is already in grain {name}")));
        }
        if self.is_trial() {
            let comment = format!("Value {added} is set to be appended to grain {name}");
            return Ok(Report::pending(comment, map! { "new" => items }));
        }
        let changes = map! { "new" => self.set(items.into(), true, false)? };
        Ok(Report::changed(format!("Append value {added} to grain {name}"), changes))
    }

    fn list_absent(&self, unwanted: Vec<Value>) -> Result<Report> {
        let (deleted, kept): (Vec<_>, Vec<_>) =
            self.items()?.into_iter().partition(|it| unwanted.contains(it));
        if deleted.is_empty() {
            return Ok(Report::unchanged(format!(
                "Every value is absent from grain {}",
                self.name
            )));
        }
        self.change("shortened", map! { "deleted" => deleted }, || {
            self.set(kept.into(), true, false)
        })
    }

    fn append(&self, value: Value, convert: bool) -> Result<Report> {
        let name = &self.name;
        let mut items = match self.value() {
            None => return Ok(Report::failed(format!("Grain {name} does not exist"))),
            Some(Value::List(items)) => items,
            Some(Value::Null) if convert => Vec::new(),
            Some(one) if convert => vec![one],
            Some(_) => return Err(self.no_list()),
        };
        let values = value.as_list().unwrap_or(std::slice::from_ref(&value));
        let missing: Vec<Value> = values.iter().filter(|it| !items.contains(it)).cloned().collect();
        if missing.is_empty() && self.value().is_some_and(|old| old.as_list().is_some()) {
            return Ok(Report::unchanged(format!(
                "Value {value} is already in the list for grain {name}"
            )));
        }
        items.extend(missing);
        self.change("added to", map! { "added" => value }, || self.set(items.into(), true, false))
    }
}
