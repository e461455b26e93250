//! What functions do for a proxied device, and the built-in drivers.
//!
//! [`MODULES`] go before all others in the registry of a proxied device's jobs. They keep the
//! functions that would act on the host from running, and send those that it maps to the driver.

mod driver;
mod guard;
mod ssh;

use pinch_modules::grains;
use pinch_runtime::{Args, Module, fail, functions};
use pinch_value::{Value, map};

pub const MODULES: &[Module] = &[Module::Functions(FUNCTIONS), Module::Custom(&guard::Guard)];

functions! {
    /// Returns whether the device answers its driver.
    Volatile "test.ping" fn ping([cx, out]) {
        let answers = driver::ping(cx)?;
        out.set_retcode(i32::from(!answers));
        Ok(out.value(answers.into())?)
    }

    /// Syncs users' own modules, starts the driver and gathers the device's grains. The agent does
    /// this whenever the `proxy` pillar changes, and again until it succeeds.
    Volatile "proxy.connect" fn connect(cx) -> bool {
        let connect = || {
            // With the master away, the modules that are here must do.
            let synced = cx.call("saltutil.sync_all", Args::named(map! { "refresh" => false }));
            if !driver::ping(cx)? {
                fail!("the device does not answer");
            }
            let is_new = grains::run_custom(cx);
            cx.tell_daemon("grains.refresh", map! { "refresh_pillar" => is_new })?;
            synced?;
            cx.host().daemon("proxy.connected", map! {})
        };
        connect().inspect_err(|error| log::warn!("{}: {error}", cx.id())).map(|_: Value| true)
    }
}
