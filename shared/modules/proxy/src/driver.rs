//! Reaches a device's driver. A user's is a process that the daemon keeps; the built-in ones keep
//! nothing between calls, and run in the job.

use pinch_custom::{Kind, is_synced};
use pinch_runtime::{Args, Cx, Error, Output, Result, Returned, fail, saved};
use pinch_value::{Map, Value, map};

use crate::ssh;

enum Driver<'a> {
    Users(&'a str),
    Ssh,
    /// It stands for no device, and always answers.
    Dummy,
}

fn driver(cx: &Cx) -> Result<Driver<'_>> {
    let Some(name) = cx.config().proxy().get("proxytype").and_then(Value::as_str) else {
        fail!("no pillar with proxy: proxytype has come for {}, so it has no driver", cx.id());
    };
    Ok(match name {
        _ if is_synced(cx.config(), Kind::Proxy, Some(name)) => Driver::Users(name),
        "ssh" => Driver::Ssh,
        "dummy" | "deltaproxy" => Driver::Dummy,
        _ => fail!("proxytype {name:?} is not dummy, ssh, or a module synced from _proxy"),
    })
}

/// `None` if the driver has no such function.
fn call(cx: &Cx, driver: &str, function: &str, args: Args) -> Result<Option<Returned>> {
    let call = map! { "fun" => format!("{driver}.{function}"), "args" => args.into_list() };
    let mut reply = cx.host().daemon("proxy.try", call)?.into_map().unwrap_or_default();
    let retcode = reply.get("retcode").and_then(Value::as_int).unwrap_or_default() as i32;
    Ok(reply.remove("return").map(|value| Returned { value, retcode }))
}

pub(crate) fn ping(cx: &Cx) -> Result<bool> {
    match driver(cx)? {
        Driver::Users(name) => match call(cx, name, "ping", Args::default())? {
            Some(returned) => Ok(returned.value.truthy()),
            None => fail!("the driver {name} has no ping function"),
        },
        Driver::Ssh => ssh::ping(cx),
        Driver::Dummy => Ok(true),
    }
}

/// A device that is away keeps the grains it last had, so that targets still find it.
pub(crate) fn grains(cx: &Cx) -> Map {
    let fresh = driver(cx).and_then(|driver| match driver {
        Driver::Users(name) => {
            Ok(call(cx, name, "grains", Args::default())?.and_then(|it| it.value.into_map()))
        }
        Driver::Ssh => ssh::grains(cx).map(Some),
        Driver::Dummy => Ok(None),
    });
    let path = cx.config().cachedir().join("driver-grains");
    let last = saved::load(&path).and_then(Value::into_map).unwrap_or_default();
    match fresh.map(Option::unwrap_or_default) {
        Ok(fresh) if fresh != last => {
            saved::save_or_warn(&path, &fresh.clone().into());
            return fresh;
        }
        Ok(_) => {}
        Err(error) => log::warn!("{}: its last grains are kept: {error}", cx.id()),
    }
    last
}

/// Runs the driver's own version of a built-in function: `pkg_install` for `pkg.install`.
pub(crate) fn run_mapped(cx: &Cx, function: &str, args: Args, out: &mut dyn Output) -> Result<()> {
    let mapped = function.replace('.', "_");
    let returned = match driver(cx)? {
        Driver::Users(name) => call(cx, name, &mapped, args)?,
        Driver::Ssh if ssh::FUNCTIONS.contains(&function) => {
            return ssh::run(cx, function, args, out);
        }
        Driver::Ssh | Driver::Dummy => None,
    };
    let returned =
        returned.ok_or_else(|| refusal(function, &format!("its driver has no {mapped}")))?;
    out.set_retcode(returned.retcode);
    Ok(out.value(returned.value)?)
}

pub(crate) fn refusal(function: &str, lack: &str) -> Error {
    let why = format!("It would act on the host of this proxied device, and {lack}.");
    Error::new(
        pinch_runtime::ErrorKind::Unavailable,
        format!("'{function}' is not available. {why}"),
    )
}
