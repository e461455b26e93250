//! A state's `template`, `defaults` and `context`.

use std::path::Path;

use pinch_runtime::files::read_whole;
use pinch_runtime::{Error, Result, Step, functions};
use pinch_states::render;
use pinch_value::{Map, map};

use super::accumulated;
use super::source::Source;
use crate::disk::perms::{Mode, Perms};
use crate::text::{BOM, decode, encode};

functions! {
    /// Renders text as a template, with the variables in `defaults` and `context`.
    Durable "file.apply_template_on_contents" fn apply_template_on_contents(
        cx, contents: String, template: String, context: Map = Map::new(),
        defaults: Map = Map::new(), saltenv: String = "base".into(),
    ) -> String {
        match Template::new(Some(&template), [Map::new(), defaults, context])? {
            Some(Template { variables }) => {
                render::template(cx, &contents, "contents", &saltenv, variables)
            }
            None => Ok(contents),
        }
    }
}

pub struct Template {
    variables: Map,
}

impl Template {
    /// `None` if no engine is named. Each of `variables` overrides the ones before it.
    pub fn new(engine: Option<&str>, variables: [Map; 3]) -> Result<Option<Self>> {
        match engine {
            None | Some("" | "False") => Ok(None),
            Some("jinja") => {
                Ok(Some(Self { variables: variables.into_iter().flatten().collect() }))
            }
            Some(other) => Err(Error::invalid(format!("template must be jinja, not '{other}'"))),
        }
    }

    /// Renders a source that is going to `target`.
    pub fn render_source(
        &self,
        step: &Step<'_>,
        source: &Source<'_>,
        target: &Path,
        perms: &Perms,
    ) -> Result<Vec<u8>> {
        let bytes = match source.checksum {
            // A small file then never touches the device's disk.
            None if !source.is_download() => step.files().read(&source.url, step.saltenv)?,
            _ => read_whole(&source.fetch()?, &source.url)?,
        };
        self.render(step, &decode(bytes), &source.shown(), target, perms)
    }

    /// Renders a source that is not a whole file to be, and so has no use for a byte order mark.
    pub fn render_part(
        &self,
        step: &Step<'_>,
        source: &Source<'_>,
        target: &Path,
    ) -> Result<String> {
        let text = decode(self.render_source(step, source, target, &Perms::default())?);
        Ok(text.trim_start_matches(BOM).into())
    }

    /// `origin` names the text in errors. A byte order mark is kept.
    pub fn render(
        &self,
        step: &Step<'_>,
        text: &str,
        origin: &str,
        target: &Path,
        perms: &Perms,
    ) -> Result<Vec<u8>> {
        let mut variables = map! {
            "name" => target,
            "source" => origin,
            "user" => &perms.user,
            "group" => &perms.group,
            "mode" => perms.access.mode.map(Mode),
        };
        variables.extend(&self.variables);
        variables.extend(accumulated::by_name(step, target).map(|all| ("accumulator", all)));
        let (path, saltenv) = origin.split_once("?saltenv=").unwrap_or((origin, step.saltenv));
        let mut rendered = render::template(step, text, path, saltenv, variables)?;
        if text.starts_with(BOM) {
            rendered.insert_str(0, BOM);
        }
        Ok(encode(&rendered).into_owned())
    }
}
