//! Where users' own modules meet the built-in ones. Theirs are asked first.

use pinch_config::Config;
use pinch_value::{Map, Value};

use crate::{Args, Bridge, Cx, Declaration, Output, ParamKind, Report, Result, State, Step};

/// The two kinds of thing that are called by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callable {
    Function,
    State,
}

/// A function or a state as its documentation shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Described {
    pub name: String,
    /// As they stand in a signature: `cmd`, `cwd=None`, `*args`, `**kwargs`.
    pub params: Vec<String>,
    pub help: String,
}

impl Described {
    pub fn signature(&self) -> String {
        format!("{}({})", self.name, self.params.join(", "))
    }
}

impl From<&Declaration> for Described {
    fn from(declaration: &Declaration) -> Self {
        let params = declaration.params.iter().map(|param| match param.kind {
            ParamKind::Rest => format!("*{}", param.name),
            ParamKind::Extra => format!("**{}", param.name),
            ParamKind::One if param.default.is_empty() => param.name.into(),
            ParamKind::One => {
                format!("{}={}", param.name, crate::declare::python_default(param.default))
            }
        });
        Self { name: declaration.name.into(), params: params.collect(), help: declaration.help() }
    }
}

impl From<&State> for Described {
    /// With the arguments that Salt declares and that do nothing on Linux, since they are accepted.
    fn from(state: &State) -> Self {
        let mut described = Self::from(&state.declaration);
        let ignored = state.differences.ignores.split_whitespace().filter(|name| *name != "*");
        let at = described.params.iter().take_while(|it| !it.starts_with("**")).count();
        described.params.splice(at..at, ignored.map(|name| format!("{name}=None")));
        described
    }
}

/// Users' own modules. A build without them has no implementation of this.
pub trait Custom: Sync {
    /// Whether a synced module goes by the name before the function's dot. It runs no code.
    fn may_define(&self, config: &Config, function: &str) -> bool;

    /// Whether a module defines `name`. The error says why one that might could not be loaded.
    fn defines(&self, cx: &Cx, callable: Callable, name: &str) -> Result<bool>;

    fn run(&self, cx: &Cx, name: &str, args: Args, out: &mut dyn Output) -> Result<()>;

    fn run_state(&self, step: &Step<'_>, name: &str, args: Args) -> Result<Report>;

    /// All that the modules which load define.
    fn list(&self, cx: &Cx, callable: Callable) -> Vec<Described>;

    /// Syncs every kind of module, and uses them for the rest of this job.
    fn sync(&self, cx: &Cx, saltenvs: &[String]) -> Result<()>;

    /// What the `_grains` modules give. One that fails is logged and left out.
    fn grains(&self, cx: &Cx) -> Map;

    /// Makes this job load its modules afresh.
    fn reload(&self, cx: &Cx);

    /// Calls `run()` in the text of a `#!py` file, with `context` among its globals.
    fn render(&self, cx: &Cx, source: &str, path: &str, context: &Map) -> Result<Value>;

    /// None for a proxied device, since Salt's code would act on its host.
    fn bridge(&self) -> Option<&'static dyn Bridge> {
        None
    }
}
