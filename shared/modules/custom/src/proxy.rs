//! A `_proxy` module at work: the driver of one device that cannot run an agent itself.

use std::sync::Arc;

use pinch_runtime::{Args, Cx, Result, Returned, args, fail};
use pinch_value::Value;

use crate::generation::Generation;
use crate::kind::Kind;
use crate::serve::Caller;
use crate::session::Session;

/// Each driver has a process of its own, so devices share nothing. After a crash or a timeout the
/// next call starts a new process, from the newest modules, and calls `init` again.
pub struct Proxy {
    /// The device's context. Its configuration has `proxy`, with the driver's name in `proxytype`.
    cx: Cx,
    name: String,
    /// There once `init` has succeeded.
    session: Option<Session>,
}

impl Proxy {
    /// Nothing runs until the first call.
    pub fn new(cx: Cx) -> Result<Self> {
        let Some(name) = cx.config().proxy().get("proxytype").map(Value::to_string) else {
            fail!("{} has no proxy: proxytype to name its driver", cx.id());
        };
        Ok(Self { cx, name, session: None })
    }

    /// Calls a function of the driver by its full name, such as `modbus.read`.
    pub fn call(&mut self, name: &str, args: Args) -> Result<Value> {
        Ok(self.caller()?.call(Kind::Proxy, name, args)?.value)
    }

    /// `None` if the driver has no such function.
    pub fn try_call(&mut self, name: &str, args: Args) -> Result<Option<Returned>> {
        let caller = self.caller()?;
        let path = caller.find(Kind::Proxy, name)?;
        path.map(|path| caller.call_in(Kind::Proxy, &path, name, args)).transpose()
    }

    /// Calls the driver's `shutdown`, if it was started, and ends its process.
    pub fn shutdown(mut self) -> Result<()> {
        if self.session.as_ref().is_some_and(|session| !session.has_lost_a_process()) {
            self.call_if_defined("shutdown", args![self.cx.config().map().clone()])?;
        }
        Ok(())
    }

    fn call_if_defined(&mut self, function: &str, args: Args) -> Result<Value> {
        let name = format!("{}.{function}", self.name);
        Ok(self.try_call(&name, args)?.map(|it| it.value).unwrap_or_default())
    }

    fn caller(&mut self) -> Result<Caller<'_>> {
        let session = match self.session.take().filter(|it| !it.has_lost_a_process()) {
            Some(session) => session,
            None => self.start()?,
        };
        Ok(driver(&self.cx, self.session.insert(session)))
    }

    fn start(&self) -> Result<Session> {
        let session = Session::new(Generation::current(self.cx.config()).map(Arc::new));
        let (init, opts) = (format!("{}.init", self.name), self.cx.config().map().clone());
        if driver(&self.cx, &session).call(Kind::Proxy, &init, args![opts])?.value == false.into() {
            fail!("{init} returned False");
        }
        Ok(session)
    }
}

fn driver<'a>(cx: &'a Cx, session: &'a Session) -> Caller<'a> {
    Caller { is_driver: true, ..Caller::new(cx, session) }
}
