//! `test.*`: functions for trying out the way to a device and back.

use std::time::Duration;

use pinch_runtime::{Cx, Error, Extra, Rest, functions};
use pinch_value::{Map, Value, map};

const VERSION: &str = env!("CARGO_PKG_VERSION");

functions! {
    /// Returns True: the agent is up and answering. It is no ICMP ping.
    Instant "test.ping" fn ping(_cx) -> bool {
        Ok(true)
    }

    /// Returns what it is given.
    Instant "test.echo" fn echo(_cx, text: Value) -> Value {
        Ok(text)
    }

    /// Returns what it is given, for trying an outputter.
    Instant "test.outputter" fn outputter(_cx, data: Value) -> Value {
        Ok(data)
    }

    /// Returns True.
    Instant "test.true" fn always(_cx) -> bool {
        Ok(true)
    }

    /// Returns False.
    Instant "test.false" fn never(_cx) -> bool {
        Ok(false)
    }

    /// The agent's version.
    Instant "test.version" fn version(_cx) -> &'static str {
        Ok(VERSION)
    }

    /// The versions of the agent and of the system it runs on.
    Instant "test.versions_information" fn versions_information(cx) -> Map {
        Ok(versions(cx))
    }

    /// `test.versions_information` as text.
    Instant "test.versions_report" fn versions_report(cx) -> String {
        let mut lines = Vec::new();
        for (heading, entries) in versions(cx) {
            lines.push(format!("{heading}:"));
            let entries = entries.into_map().unwrap_or_default();
            lines.extend(entries.iter().map(|(name, version)| format!("    {name}: {version}")));
        }
        Ok(lines.join("\n"))
    }

    /// Returns its arguments, to show how they were typed.
    Instant "test.arg" fn arg(_cx, args: Rest, kwargs: Extra) -> Map {
        Ok(map! { "args" => args.0, "kwargs" => kwargs.0 })
    }

    /// Another name for `test.arg`.
    Instant "test.arg_clean" fn arg_clean(_cx, args: Rest, kwargs: Extra) -> Map {
        Ok(map! { "args" => args.0, "kwargs" => kwargs.0 })
    }

    /// Returns the types of its arguments, by Python's names.
    Instant "test.arg_type" fn arg_type(_cx, args: Rest, kwargs: Extra) -> Map {
        let named: Map = kwargs.0.iter().map(|(name, value)| (name, class(value))).collect();
        Ok(map! { "args" => args.0.iter().map(class).collect::<Value>(), "kwargs" => named })
    }

    /// Returns its arguments as Python would print them.
    Instant "test.arg_repr" fn arg_repr(_cx, args: Rest, kwargs: Extra) -> Map {
        let items: Vec<_> = args.0.iter().map(|item| item.repr().to_string()).collect();
        let tuple = format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" });
        Ok(map! { "args" => tuple, "kwargs" => Value::from(kwargs.0).to_string() })
    }

    /// Returns its named arguments.
    Instant "test.kwarg" fn kwarg(_cx, kwargs: Extra) -> Map {
        Ok(kwargs.0)
    }

    /// Returns True, with this return code.
    Instant "test.retcode" fn retcode([_cx, out], code: i64 = 42) {
        out.set_retcode(code.try_into().map_err(|_| Error::invalid("code is out of range"))?);
        Ok(out.value(true.into())?)
    }

    /// Fails with a message.
    Instant "test.exception" fn exception(_cx, message: String = "Test Exception".into()) -> Value {
        Err(Error::failed(message))
    }

    /// Waits so many seconds and returns True.
    Volatile "test.sleep" fn sleep(_cx, length: Duration) -> bool {
        std::thread::sleep(length);
        Ok(true)
    }

    /// Waits a random time of up to so many seconds and returns True.
    Volatile "test.rand_sleep" fn rand_sleep(_cx, max: Duration = Duration::from_secs(60)) -> bool {
        let share = crate::random::Dice::unseeded().below(1000)? as u32;
        std::thread::sleep(max / 1000 * share);
        Ok(true)
    }
}

fn versions(cx: &Cx) -> Map {
    let grains = cx.grains();
    let system = map! {
        "dist" => grains.get("osfinger"),
        "machine" => grains.get("cpuarch"),
        "release" => grains.get("kernelrelease"),
    };
    map! { "Pinch Version" => map! { "Pinch" => VERSION }, "System Versions" => system }
}

fn class(value: &Value) -> String {
    format!("<class '{}'>", python_type(value))
}

pub(crate) fn python_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "NoneType",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int",
        Value::Float(_) => "float",
        Value::Str(_) => "str",
        Value::Bytes(_) => "bytes",
        Value::List(_) => "list",
        Value::Map(_) => "dict",
    }
}
