//! Where an installed Salt serves what pinch lacks. It is asked last, and only under `salt_python`.

use std::collections::BTreeSet;

use pinch_value::{Map, Value};

use crate::{Args, Callable, Cx, Described, Error, Output, Report, Result, Step};

/// Ends the error for anything that Salt may have and pinch lacks.
pub const BRIDGE_ADVICE: &str = "with salt_python set, Salt's own code is tried";

/// Where Salt has no such thing, the error is [`Unavailable`](crate::ErrorKind::Unavailable).
pub trait Bridge: Sync {
    /// What Salt's source declares under a name, or everything if the name is empty. A module that
    /// needs a program is listed before that is installed.
    fn declared(&self, cx: &Cx, callable: Callable, name: &str) -> Result<Vec<Described>>;

    /// Succeeds if it can be called now.
    fn loads(&self, cx: &Cx, callable: Callable, name: &str) -> Result<()>;

    fn run(&self, cx: &Cx, name: &str, args: Args, out: &mut dyn Output) -> Result<()>;

    fn run_state(&self, step: &Step<'_>, name: &str, args: Args) -> Result<Report>;

    /// Renders a file through a pipeline such as `mako|yaml`. `context` has `saltenv` and `sls`.
    fn render(
        &self,
        cx: &Cx,
        pipeline: &str,
        source: &str,
        path: &str,
        context: Map,
    ) -> Result<Value>;
}

#[derive(Default)]
struct Bridged(BTreeSet<String>);

impl Cx {
    /// The bridge, if this build and this device have one and it is turned on.
    pub fn bridge(&self) -> Option<&'static dyn Bridge> {
        self.registry().custom()?.bridge().filter(|_| self.config().salt_python().is_some())
    }

    /// Adds the advice to turn the bridge on, where that could help.
    pub fn advise_bridge(&self, mut error: Error) -> Error {
        let exists = self.registry().custom().is_some_and(|it| it.bridge().is_some());
        if exists && self.bridge().is_none() {
            error.message += &format!(" ({BRIDGE_ADVICE})");
        }
        error
    }

    /// The error for a function that does not exist.
    pub fn unavailable(&self, function: &str) -> Error {
        let why_not =
            self.bridge().and_then(|it| it.loads(self, Callable::Function, function).err());
        match why_not.filter(|error| error.kind != crate::ErrorKind::Unavailable) {
            Some(why) => Error::new(
                crate::ErrorKind::Unavailable,
                format!("'{function}' is not available. {why}"),
            ),
            None => self.advise_bridge(self.registry().unavailable(function)),
        }
    }

    pub fn note_bridged(&self, name: &str) {
        self.with(|bridged: &mut Bridged| bridged.0.insert(name.into()));
    }

    /// What Salt's code has served since this was last asked.
    pub fn take_bridged(&self) -> Vec<String> {
        self.with(|bridged: &mut Bridged| Vec::from_iter(std::mem::take(&mut bridged.0)))
    }
}
