//! The process of one proxied device's driver. It is sent `{fun, args}`, and answers
//! `{return, retcode}`, `{error}`, or an empty mapping if the driver has no such function.

use pinch_custom::Proxy;
use pinch_runtime::{Args, Cx, Result, Returned};
use pinch_value::{Map, Value, map};

use super::Daemon;

pub(super) fn serve(cx: Cx, mut daemon: Daemon) -> Result<()> {
    let _ = rustix::thread::set_name(c"pinch-driver");
    let mut proxy = Proxy::new(cx)?;
    while let Some(request) = daemon.receive()? {
        let reply = call(&mut proxy, request)
            .unwrap_or_else(|error| map! { "error" => error.into_message() });
        // The return may be too large. If it is the daemon that has gone, the loop ends.
        if let Err(error) = daemon.send(reply) {
            let _ = daemon.send(map! { "error" => format!("the driver's return: {error}") });
        }
    }
    proxy.shutdown()
}

fn call(proxy: &mut Proxy, mut request: Map) -> Result<Map> {
    let args = match request.remove("args") {
        Some(Value::List(items)) => Args::from_list(items),
        _ => Args::default(),
    };
    Ok(match proxy.try_call(request.str("fun").unwrap_or_default(), args)? {
        Some(Returned { value, retcode }) => map! { "return" => value, "retcode" => retcode },
        None => Map::new(),
    })
}
