//! What a template reaches outside itself: other files, functions and the device's data.

use std::sync::Arc;

use pinch_value::{Map, Value};

use crate::{Session, Template};

/// Errors are messages for the user; the renderer adds the file and the line.
pub trait Host {
    /// The text of a file beneath the roots of `saltenv`, or `None` if there is no such file.
    fn load(&self, saltenv: &str, path: &str) -> Result<Option<String>, String>;

    /// `salt[function](*positional, **named)`.
    fn call(&self, function: &str, positional: Vec<Value>, named: Map) -> Result<Value, String>;

    /// `function in salt`. A tree's own filters and tests are the functions `jinja_filter.NAME`
    /// and `jinja_test.NAME`.
    fn has_function(&self, function: &str) -> bool;

    /// The error for a function that [`Self::has_function`] denies.
    fn unavailable(&self, function: &str) -> String {
        format!("'{function}' is not available.")
    }

    fn grains(&self) -> Arc<Map>;

    /// Asked for only when a template reads `pillar`.
    fn pillar(&self) -> Result<Arc<Map>, String>;

    /// The configuration, which templates know as `opts`.
    fn opts(&self) -> &Map;

    /// What the files of one run share. Without one, each render starts afresh.
    fn session(&self) -> Option<&Session> {
        None
    }

    /// Whether [`Output::computed`](crate::Output::computed) is to say what each value was, and to
    /// look into macros and `{% set %}` blocks.
    fn traces_output(&self) -> bool {
        false
    }

    /// Has Salt's own code render a file whose pipeline pinch lacks; `None` without the bridge.
    fn bridged(&self, _pipeline: &str, _template: Template<'_>) -> Option<Result<Value, String>> {
        None
    }

    /// Runs a `#!py` file and returns what its `run()` does. `context` holds `saltenv`, `sls` and
    /// the caller's variables.
    fn python(&self, _source: &str, _path: &str, _context: &Map) -> Result<Value, String> {
        Err("the py renderer is not available here".into())
    }
}
