//! `salt[...]`: execution functions.
//!
//! Values cross to the host as copies. In Salt they do not, and trees rely on that with a few
//! functions: merging in place, and changing what a pillar lookup returned. Those are done here.

use std::collections::HashSet;

use pinch_value::{Map, Value};

use super::{Callable, Render};
use crate::builtins::{self, Args, traverse};
use crate::error::{Result, fault};
use crate::limits::CALL_FUEL;
use crate::object::{Object, Order};
use crate::session::with_tuples;
use crate::{budget, untrusted};

/// Functions whose return is made of their arguments and of pillar.
const PASS_THROUGH: [&str; 5] = ["pillar.", "config.", "slsutil.", "defaults.", "grains.filter_by"];

impl Render<'_> {
    /// `salt[name]`, `salt.name` or `salt.module.name`.
    pub(super) fn function(&self, module: Option<&str>, name: &str) -> Object {
        let name = match module {
            Some(module) => format!("{module}.{name}"),
            None if name == "get" => return Callable::FindFunction.into(),
            None if !name.contains('.') => return Object::Salt(Some(name.into())),
            None => name.to_owned(),
        };
        budget::charge(CALL_FUEL);
        match builtins::merging_function(&name).is_some() || self.host.has_function(&name) {
            true => Callable::Function(name).into(),
            false => Object::Undefined(self.host.unavailable(&name).into()),
        }
    }

    pub(super) fn find_function(&self, mut args: Args) -> Result<Object> {
        let (name, default) = (args.text("key")?, args.take("default"));
        args.finish()?;
        Ok(match self.host.has_function(&name) {
            true => self.function(None, &name),
            false => default.unwrap_or(Object::None),
        })
    }

    pub(super) fn call_function(&self, name: &str, args: Args) -> Result<Object> {
        budget::spend(CALL_FUEL)?;
        if let Some(body) = builtins::merging_function(name) {
            return builtins::run_plain(name, body, &Object::None, args);
        }
        match name {
            "pillar.get" => self.pillar_get(args),
            "config.get" => self.config_get(args),
            "grains.get" => {
                let key = args.values().next().and_then(|key| key.text().ok()).cloned();
                Ok(with_tuples(&key.unwrap_or_default(), self.call_host(name, args)?))
            }
            // It has no effect, so it can be done again as a filter is.
            "slsutil.serialize" if untrusted::is_on() => {
                builtins::followed(&Object::None, args, &|_, args| self.ask_host(name, args, false))
            }
            _ => self.call_host(name, args),
        }
    }

    /// Applies a filter or a test that is not built in, if one of the tree's modules has it.
    pub(super) fn own(
        &self,
        kind: &str,
        name: &str,
        subject: &Object,
        args: Args,
        unknown: crate::error::Fault,
    ) -> Result<Object> {
        let function = format!("jinja_{kind}.{name}");
        if !self.host.has_function(&function) {
            return Err(unknown);
        }
        self.call_function(&function, args.after(subject.clone()))
    }

    fn call_host(&self, name: &str, args: Args) -> Result<Object> {
        self.ask_host(name, args, untrusted::is_on())
    }

    fn ask_host(&self, name: &str, mut args: Args, is_followed: bool) -> Result<Object> {
        let (objects, keywords) = (args.rest(), args.rest_named());
        let (mut positional, mut named) = (Vec::new(), Map::new());
        for object in &objects {
            positional.push(object.to_value()?);
        }
        for (key, object) in &keywords {
            named.insert(&**key, object.to_value()?);
        }
        let value = self
            .host
            .call(name, positional, named)
            .map_err(|message| fault!("{name}: {message}"))?;
        let given = || objects.iter().chain(keywords.iter().map(|(_, object)| object));
        if is_followed {
            untrusted::follow_call(name, &given().collect::<Vec<_>>(), &value)?;
        }
        if !PASS_THROUGH.iter().any(|prefix| name.starts_with(prefix)) {
            return Ok(Object::from_value(&value, Order::Plain));
        }
        // A merged dict has the type, and starts with the keys, of the one that was merged into.
        let mut plain = HashSet::new();
        for object in given() {
            first_plain_keys(object, &mut plain);
        }
        let is_plain = |map: &Map| map.keys().next().is_none_or(|first| plain.contains(first));
        Ok(Object::from_value_by(&value, &|map| {
            if is_plain(map) { Order::Plain } else { Order::Kept }
        }))
    }

    /// The pillar that lookups return parts of. As in Salt, it is not the `pillar` variable's copy.
    fn lookup(&self, key: &Object) -> Result<Option<Object>> {
        traverse(&self.session.lookups.get(self.host.pillar()?, Order::Kept), key, ":")
    }

    fn pillar_get(&self, args: Args) -> Result<Object> {
        let mut simple = args.clone();
        let (key, default) = (simple.take("key"), simple.take("default"));
        if let (Some(key), Ok(())) = (key, simple.finish())
            && let Some(found) = self.lookup(&key)?.or(default)
        {
            return Ok(found);
        }
        self.call_host("pillar.get", args)
    }

    fn config_get(&self, args: Args) -> Result<Object> {
        let mut simple = args.clone();
        let (key, _) = (simple.take("key"), simple.take("default"));
        let answer = self.call_host("config.get", args)?;
        // The options and grains come first, so only the host knows whether pillar answered.
        if let (Some(Object::Str(path)), Ok(())) = (&key, simple.finish())
            && answer.is_collection()
            && pinch_value::traverse(&*self.host.pillar()?, path, ":") == Some(&answer.to_value()?)
            && let Some(shared) = self.lookup(&Object::Str(path.clone()))?
        {
            return Ok(shared);
        }
        Ok(answer)
    }
}

/// Collects the first key of each plain dict. `object` has been exported, so it is finite.
fn first_plain_keys(object: &Object, keys: &mut HashSet<Value>) {
    match object {
        Object::List(list) | Object::Tuple(list) => {
            list.borrow().iter().for_each(|item| first_plain_keys(item, keys));
        }
        Object::Dict(dict) => {
            let entries = dict.borrow();
            keys.extend(entries.keys().next().filter(|_| dict.order == Order::Plain).cloned());
            entries.values().for_each(|value| first_plain_keys(value, keys));
        }
        _ => {}
    }
}
