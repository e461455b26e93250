//! From a reactor file's tree to what the master is to do.
//!
//! The tree still has its marks here, which is how a key that the author wrote is told from one
//! that came with an event.

use std::time::Duration;

use pinch_client::request::JobRequest;
use pinch_runtime::{Args, FromArg};
use pinch_value::{Map, Value, did_you_mean, map};
use pinch_yaml::{parse_arg, split_keyword};

use super::Reaction;
use super::holes::{Holes, insert_new};
use crate::limits::{RETRY_ATTEMPTS, RETRY_INTERVAL};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// A job on agents.
    Local,
    Runner,
    Wheel,
    /// A function on the master's own machine.
    Caller,
}

impl Client {
    const ALL: [Self; 4] = [Self::Local, Self::Runner, Self::Wheel, Self::Caller];

    pub fn name(self) -> &'static str {
        ["local", "runner", "wheel", "caller"][self as usize]
    }

    fn named(name: &str) -> Option<Self> {
        // `cmd` is Salt's older name.
        let name = if name == "cmd" { "local" } else { name };
        Self::ALL.into_iter().find(|client| client.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// With the first.
    pub attempts: u32,
    pub interval: Duration,
    pub splay: Duration,
}

impl Retry {
    const NEVER: Self = Self { attempts: 1, interval: Duration::ZERO, splay: Duration::ZERO };

    /// As on a state: true, or any of `attempts`, `interval` and `splay`.
    fn parse(given: Value) -> Result<Self, String> {
        let mut retry = Self { attempts: 2, interval: Duration::from_secs(30), ..Self::NEVER };
        let settings = match given {
            Value::Null | Value::Bool(false) => return Ok(Self::NEVER),
            Value::Bool(true) => Map::new(),
            Value::Map(settings) => settings,
            other => return Err(format!("retry is True or a mapping, not {}", other.kind())),
        };
        for (key, value) in settings {
            let time = Duration::from_arg(value.clone()).filter(|time| *time <= RETRY_INTERVAL);
            let time = time.ok_or(format!("retry's {key} must be from 0 seconds to a day"));
            match key.as_str() {
                Some("attempts") => {
                    let count = u32::from_arg(value).filter(|it| (1..=RETRY_ATTEMPTS).contains(it));
                    retry.attempts = count
                        .ok_or(format!("retry's attempts must be from 1 to {RETRY_ATTEMPTS}"))?;
                }
                Some("interval") => retry.interval = time?,
                Some("splay") => retry.splay = time?,
                Some("until") if value == Value::Bool(true) => {}
                _ => return Err(format!("retry takes attempts, interval and splay, not {key}")),
            }
        }
        Ok(retry)
    }
}

#[derive(Clone, Debug)]
pub struct Action {
    pub client: Client,
    pub function: String,
    pub args: Args,
    /// For [`Client::Local`], the target and the other options of the job.
    pub options: Map,
    pub retry: Retry,
}

impl Action {
    pub fn into_map(self) -> Map {
        let mut map = map! {
            "client" => self.client.name(),
            "fun" => self.function,
            "arg" => self.args.positional,
            "kwarg" => self.args.named,
        };
        map.extend(self.options);
        let Retry { attempts, interval, splay } = self.retry;
        if attempts > 1 {
            let (interval, splay) = (interval.as_secs_f64(), splay.as_secs_f64());
            map.insert(
                "retry",
                map! { "attempts" => attempts, "interval" => interval, "splay" => splay },
            );
        }
        map
    }

    pub fn from_map(mut map: Map) -> Self {
        let [client, function, positional, named, retry] =
            ["client", "fun", "arg", "kwarg", "retry"]
                .map(|key| map.remove(key).unwrap_or_default());
        map.retain(|key, _| JobRequest::settings().any(|setting| key.as_str() == Some(setting)));
        let positional = if let Value::List(items) = positional { items } else { Vec::new() };
        Self {
            client: client.as_str().and_then(Client::named).unwrap_or(Client::Runner),
            function: function.to_string(),
            args: Args { positional, named: named.into_map().unwrap_or_default() },
            options: map,
            retry: Retry::parse(retry).unwrap_or(Retry::NEVER),
        }
    }
}

/// Why something is not what it must be, with the way out if a template printed it.
fn misshapen(what: &str, expected: &str, value: &Value, holes: &Holes) -> String {
    match holes.is_hole(value) {
        true => format!(
            "{what} is printed by the template, and event data may not add keys or reactions; \
             write the keys in the file"
        ),
        false => format!("{what} must be {expected}, not {}", value.kind()),
    }
}

pub(super) fn read(path: &str, tree: Value, holes: &Holes) -> Result<Vec<Reaction>, String> {
    let entries = match tree {
        Value::Null => Map::new(),
        Value::Map(entries) => entries,
        other => return Err(misshapen(path, "a mapping of ids to reactions", &other, holes)),
    };
    let mut reactions = Vec::new();
    for (id, body) in entries {
        let id = holes.fill_text(&id.to_string());
        let mut add = |name: String, action: Result<Action, String>| {
            let action = action.map_err(|reason| format!("{path}: {name}: {reason}"));
            reactions.push(Reaction { source: path.into(), name, action });
        };
        match body {
            Value::Map(calls) => {
                let is_alone = calls.len() == 1;
                for (call, settings) in calls {
                    let call = holes.fill_text(&call.to_string());
                    let name = if is_alone { id.clone() } else { format!("{id} ({call})") };
                    add(name, action(&call, settings, holes));
                }
            }
            Value::Str(call) if call.is_ascii() => add(id, action(&call, Value::Null, holes)),
            other => add(id, Err(misshapen("the reaction", "a mapping", &other, holes))),
        }
    }
    Ok(reactions)
}

fn action(call: &str, settings: Value, holes: &Holes) -> Result<Action, String> {
    let (client, function) = call.split_once('.').unwrap_or((call, ""));
    let client = Client::named(client).filter(|_| !function.is_empty()).ok_or_else(|| {
        format!("{call} must be a function after local., runner., wheel. or caller.")
    })?;
    let (args, options) = (Args::default(), Map::new());
    let mut action =
        Action { client, function: function.into(), args, options, retry: Retry::NEVER };
    let items = match settings {
        Value::Null => Vec::new(),
        Value::List(items) => items,
        other => return Err(misshapen(call, "a list", &other, holes)),
    };
    for item in items {
        let Value::Map(entries) = item else {
            return Err(misshapen("a setting", "`name: value`", &item, holes));
        };
        for (key, value) in entries {
            action.set(&key.to_string(), value, holes)?;
        }
    }
    if client == Client::Local && !action.options.contains("tgt") {
        return Err("a local reaction needs a tgt".into());
    }
    // That is how named arguments travel among the others.
    if action.args.positional.iter().any(|value| value.get("__kwarg__").is_some()) {
        return Err("an argument has the key __kwarg__, and would add named arguments".into());
    }
    Ok(action)
}

impl Action {
    fn set(&mut self, key: &str, value: Value, holes: &Holes) -> Result<(), String> {
        let key = if key == "expr_form" { "tgt_type" } else { key };
        match (key, self.client) {
            ("arg" | "kwarg" | "args", _) => self.add_arguments(key, value, holes),
            ("retry", _) => Retry::parse(holes.fill(value)?).map(|retry| self.retry = retry),
            (_, Client::Local) if JobRequest::settings().any(|setting| setting == key) => {
                insert_new(&mut self.options, key.into(), holes.fill(value)?)
            }
            (_, Client::Local) => Err(format!(
                "a local reaction has no option '{}'{}; the function's arguments go under args",
                holes.fill_text(key),
                did_you_mean(key, JobRequest::settings())
            )),
            _ => self.name(holes.fill_text(key).into(), holes.fill(value)?),
        }
    }

    fn name(&mut self, key: Value, value: Value) -> Result<(), String> {
        insert_new(&mut self.args.named, key, value)
    }

    /// Under `args` and `kwarg` a mapping is named arguments; under `arg` it is one argument.
    fn add_arguments(&mut self, key: &str, value: Value, holes: &Holes) -> Result<(), String> {
        match value {
            Value::Null => Ok(()),
            // The author has asked for a whole structure to be passed on.
            _ if holes.is_serialised(&value) => match (key, holes.fill(value)?) {
                ("arg", Value::List(items)) => {
                    self.args.positional.extend(items);
                    Ok(())
                }
                (_, value) => self.add_arguments(key, value, &Holes::default()),
            },
            Value::Map(entries) if key != "arg" => entries
                .into_iter()
                .try_for_each(|(key, value)| self.name(holes.fill(key)?, holes.fill(value)?)),
            Value::List(items) => items.into_iter().try_for_each(|item| match item {
                Value::Map(_) if key != "arg" => self.add_arguments(key, item, holes),
                _ if key == "kwarg" => Err(misshapen("kwarg", "a mapping", &item, holes)),
                _ => self.add_positional(item, holes),
            }),
            other => {
                let expected = if key == "kwarg" { "a mapping" } else { "a list" };
                let way_out = if holes.is_hole(&other) { ", or use `| json`" } else { "" };
                Err(misshapen(key, expected, &other, holes) + way_out)
            }
        }
    }

    /// `name=value` is a named argument, as on a command line, if the author wrote the name.
    fn add_positional(&mut self, item: Value, holes: &Holes) -> Result<(), String> {
        if let Some((key, value)) = item.as_str().and_then(split_keyword) {
            return self.name(key.into(), holes.fill(parse_arg(value))?);
        }
        self.args.positional.push(holes.fill(item)?);
        Ok(())
    }
}
