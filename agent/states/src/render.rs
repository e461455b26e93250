//! Rendering on the device: templates reach the job's files, functions, grains and pillar.

use std::sync::Arc;

use pinch_runtime::{Args, Cx, Error, Result};
use pinch_sls::render::{Host, Template, render_template};
use pinch_value::{Map, Value};

/// Renders as one job. Files rendered through the same host see each other's changes to the pillar.
pub struct CxHost {
    cx: Cx,
}

impl CxHost {
    pub fn new(cx: &Cx) -> Self {
        Self { cx: cx.clone() }
    }
}

impl Host for CxHost {
    fn load(&self, saltenv: &str, path: &str) -> Result<Option<String>, String> {
        let arguments = vec![format!("salt://{path}").into(), saltenv.into()];
        Ok(self.call("cp.get_file_str", arguments, Map::new())?.as_str().map(str::to_owned))
    }

    fn call(&self, function: &str, positional: Vec<Value>, named: Map) -> Result<Value, String> {
        self.cx.call(function, Args { positional, named }).map_err(|error| error.message)
    }

    fn has_function(&self, function: &str) -> bool {
        self.cx.has_function(function)
    }

    fn grains(&self) -> Arc<Map> {
        self.cx.grains()
    }

    fn pillar(&self) -> Result<Arc<Map>, String> {
        self.cx.pillar().map_err(|error| error.message)
    }

    fn opts(&self) -> &Map {
        self.cx.config().map()
    }

    fn python(&self, source: &str, path: &str, context: &Map) -> Result<Value, String> {
        self.cx.render_python(source, path, context).map_err(|error| error.message)
    }
}

/// Renders the Jinja template of a managed file. `name` is its URL, or whatever else names it in
/// errors.
pub fn template(cx: &Cx, source: &str, name: &str, saltenv: &str, context: Map) -> Result<String> {
    let path = name.strip_prefix("salt://").unwrap_or(name);
    let template = Template { source, path, saltenv, sls: "", context: &context };
    Ok(render_template(&CxHost::new(cx), template).map_err(Error::failed)?.text)
}
