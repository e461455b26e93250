//! The job's files, as the compiler reads them.

use std::rc::Rc;

use pinch_runtime::{Cx, Error, Result};
use pinch_sls::compile::{Document, RenderError, Tree};
use pinch_sls::render::{Host, Place, Template, render_source};
use pinch_sls::top;
use pinch_value::Map;

use super::Options;
use crate::render::CxHost;

pub(crate) struct Files<'a> {
    cx: &'a Cx,
    options: &'a Options,
    pub host: CxHost,
}

impl<'a> Files<'a> {
    pub fn new(cx: &'a Cx, options: &'a Options) -> Self {
        Self { cx, options, host: CxHost::new(cx) }
    }

    /// Each environment with the SLS names that a top file gives this device.
    pub fn top(&self, name: Option<&str>) -> Result<Vec<(String, Vec<String>)>> {
        let name = name.unwrap_or(self.cx.config().state_top());
        let environments = &self.cx.files().environments()?;
        let tree = top::Tree { environments, list: &|saltenv| self.paths(saltenv) };
        let (name, saltenv) = (name.trim_start_matches("salt://"), self.options.saltenv.as_deref());
        let top = top::state_top(&self.host, &tree, name, saltenv);
        top.and_then(|top| top.matches(&self.host, self.cx.id())).map_err(Error::failed)
    }

    pub fn paths(&self, saltenv: &str) -> Result<Vec<String>, String> {
        Ok(self.cx.files().list(saltenv, "").map_err(|error| error.into_message())?.files)
    }

    pub fn render_text(
        &self,
        source: &str,
        path: &str,
        saltenv: &str,
        sls: &str,
        context: &Map,
    ) -> Result<Document, pinch_jinja::Error> {
        let template = Template { source, path, saltenv, sls, context };
        let rendered = render_source(&self.host, template)?;
        let places = rendered.places;
        let locate = move |keys: &[&str]| match places.of(keys) {
            Place { file, line: 0 } => file.to_string(),
            Place { file, line } => format!("{file}:{line}"),
        };
        Ok(Document { value: rendered.value, locate: Rc::new(locate) })
    }
}

impl Tree for Files<'_> {
    fn list(&mut self, saltenv: &str) -> Result<Vec<String>, String> {
        self.paths(saltenv)
    }

    fn render(
        &mut self,
        saltenv: &str,
        sls: &str,
        path: &str,
        context: &Map,
    ) -> Result<Option<Document>, RenderError> {
        let source = self.host.load(saltenv, path).map_err(RenderError::Unreadable)?;
        let Some(source) = source else { return Ok(None) };
        let rendered = self.render_text(&source, path, saltenv, sls, context);
        rendered.map(Some).map_err(RenderError::Invalid)
    }
}
