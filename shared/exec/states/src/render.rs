//! Rendering on the device: templates reach the job's files, functions, grains and pillar.

pub(crate) mod defaults;
pub(crate) mod logging;
pub(crate) mod slsutil;

use std::sync::Arc;

use pinch_config::Config;
use pinch_jinja::Session;
use pinch_runtime::{Args, Cx, Error, Result, files};
use pinch_sls::render::{Host, Template, render_template};
use pinch_value::{Map, Value};

/// Renders as one job. Files rendered through the same host see each other's changes to the pillar.
pub struct CxHost {
    cx: Cx,
    opts: Config,
    session: Session,
}

impl CxHost {
    pub fn new(cx: &Cx) -> Self {
        Self { cx: cx.clone(), opts: crate::functions::opts(cx), session: Session::default() }
    }
}

impl Host for CxHost {
    fn load(&self, saltenv: &str, path: &str) -> Result<Option<String>, String> {
        let read = self.cx.files().try_read(&format!("salt://{path}"), saltenv);
        let text = read.and_then(|found| found.map(|it| files::text_of(it, path)).transpose());
        text.map_err(|error| error.into_message())
    }

    fn call(&self, function: &str, positional: Vec<Value>, named: Map) -> Result<Value, String> {
        let called = self
            .cx
            .permitting(function)
            .and_then(|cx| cx.call(function, Args { positional, named }));
        called.map_err(|error| error.into_message())
    }

    fn has_function(&self, function: &str) -> bool {
        self.cx.has_function(function)
    }

    fn unavailable(&self, function: &str) -> String {
        self.cx.unavailable(function).into_message()
    }

    fn session(&self) -> Option<&Session> {
        Some(&self.session)
    }

    fn grains(&self) -> Arc<Map> {
        self.cx.grains()
    }

    fn pillar(&self) -> Result<Arc<Map>, String> {
        self.cx.pillar().map_err(|error| error.into_message())
    }

    fn opts(&self) -> &Map {
        self.opts.map()
    }

    fn bridged(&self, pipeline: &str, template: Template<'_>) -> Option<Result<Value, String>> {
        let mut context = template.context.clone();
        context.extend([("saltenv", template.saltenv), ("sls", template.sls)]);
        let bridge = self.cx.bridge()?;
        let rendered = bridge.render(&self.cx, pipeline, template.source, template.path, context);
        self.cx.note_bridged(pipeline);
        Some(rendered.map_err(|error| error.into_message()))
    }

    fn python(&self, source: &str, path: &str, context: &Map) -> Result<Value, String> {
        self.cx.render_python(source, path, context).map_err(|error| error.into_message())
    }
}

/// Renders the Jinja template of a managed file. `name` is its URL, or whatever else names it in
/// errors.
pub fn template(cx: &Cx, source: &str, name: &str, saltenv: &str, context: Map) -> Result<String> {
    let template = Template { source, path: &name_of(name), saltenv, sls: "", context: &context };
    Ok(render_template(&CxHost::new(cx), template).map_err(Error::failed)?.text)
}

/// A template's path beneath the roots or, if it is elsewhere, its URL without any secret.
fn name_of(url: &str) -> String {
    match url.strip_prefix("salt://") {
        Some(path) => path.split_once('?').map_or(path, |(path, _)| path).into(),
        None => files::without_credentials(url),
    }
}
