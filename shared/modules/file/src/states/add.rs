//! `file.append` and `file.prepend`, and the sources that they share with `file.blockreplace`.

use std::path::Path;

use pinch_runtime::{Error, OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, Value, map};

use super::source::{self, Source, Verify};
use super::template::Template;
use super::{foreseen, provide_parent};
use crate::diff;
use crate::disk::path::{UserPath, follow};
use crate::disk::perms::Perms;
use crate::disk::tree::touch;
use crate::edit::presence::Presence;
use crate::text::{Save, TextFile};

states! {
    /// Makes sure that a file has each item of `text`, or the text of each source, and adds those
    /// that it lacks to its end. Spacing does not count, unless `ignore_whitespace` is False.
    #[refuses = source::unsupported]
    "file.append" fn append(
        step, name: UserPath, text: OneOrMany<Value> = OneOrMany::default(), makedirs: bool = false,
        source: Option<String> = None, source_hash: Option<String> = None,
        template: Option<String> = Some("jinja".into()), sources: Vec<String> = Vec::new(),
        source_hashes: Vec<String> = Vec::new(), defaults: Map = Map::new(),
        context: Map = Map::new(), ignore_whitespace: bool = true, show_changes: bool = true,
    ) {
        let sources =
            Sources { source, source_hash, sources, source_hashes, template, defaults, context };
        let presence = if ignore_whitespace { Presence::Loosely } else { Presence::Exactly };
        let addition = Addition { at_start: false, presence, makedirs, show_changes };
        addition.apply(step, name.absolute()?, text.0, sources)
    }

    /// As `file.append`, at the start of the file. With `header`, the text must be the very start,
    /// and is added even if it is further down.
    #[refuses = source::unsupported]
    "file.prepend" fn prepend(
        step, name: UserPath, text: OneOrMany<Value> = OneOrMany::default(), makedirs: bool = false,
        source: Option<String> = None, source_hash: Option<String> = None,
        template: Option<String> = Some("jinja".into()), sources: Vec<String> = Vec::new(),
        source_hashes: Vec<String> = Vec::new(), defaults: Map = Map::new(),
        context: Map = Map::new(), header: bool = false, show_changes: bool = true,
    ) {
        let sources =
            Sources { source, source_hash, sources, source_hashes, template, defaults, context };
        let presence = if header { Presence::AsHeader } else { Presence::Loosely };
        let addition = Addition { at_start: true, presence, makedirs, show_changes };
        addition.apply(step, name.absolute()?, text.0, sources)
    }
}

/// Files whose text goes into another.
pub struct Sources {
    pub source: Option<String>,
    pub source_hash: Option<String>,
    pub sources: Vec<String>,
    pub source_hashes: Vec<String>,
    pub template: Option<String>,
    pub defaults: Map,
    pub context: Map,
}

impl Sources {
    pub fn texts(self, step: &Step<'_>, target: &Path) -> Result<Vec<String>> {
        if self.source.is_some() && !self.sources.is_empty() {
            return Err(Error::invalid("give only one of source and sources"));
        }
        let template =
            Template::new(self.template.as_deref(), [Map::new(), self.defaults, self.context])?;
        let mut hashes = self.source_hash.into_iter().chain(self.source_hashes);
        let text = |url: String| {
            let hash = hashes.next();
            let verify = Verify { skip: hash.is_none(), hash, ..Verify::default() };
            let source = Source::choose(step, vec![url.into()], &verify, target)?;
            match &template {
                Some(template) => template.render_part(step, &source, target),
                None => TextFile::open(&source.fetch()?)?.raw_text(),
            }
        };
        self.source.into_iter().chain(self.sources).map(text).collect()
    }
}

struct Addition {
    at_start: bool,
    presence: Presence,
    makedirs: bool,
    show_changes: bool,
}

impl Addition {
    fn apply(
        &self,
        step: &Step<'_>,
        name: &Path,
        text: Vec<Value>,
        sources: Sources,
    ) -> Result<Report> {
        let mut texts = sources.texts(step, name)?;
        if texts.is_empty() {
            texts = text.iter().map(Value::to_string).collect();
        }
        if texts.is_empty() {
            fail!("There is nothing to add: give text, source or sources");
        }
        let shown = name.display();
        if follow(name)?.1.is_none() {
            if step.test {
                foreseen::note(step, name);
                return Ok(Report::pending(
                    format!("File {shown} is set to be created"),
                    map! { "new" => name },
                ));
            }
            provide_parent(name, self.makedirs.then(Perms::default).as_ref())?;
            touch(name, None, None)?;
        }
        let file = TextFile::existing(name)?;
        let lines = self.missing_lines(&file, &texts)?;
        let diff = file.edit(&Save::unless(step.test), &|out| {
            if !self.at_start {
                out.keep_all(file.lines())?;
            }
            lines.iter().try_for_each(|line| out.add(line))?;
            if self.at_start { out.keep_all(file.lines()) } else { Ok(()) }
        })?;
        let Some(diff) = diff else {
            return Ok(Report::unchanged(format!("File {shown} is in correct state")));
        };
        let changes = map! { "diff" => if self.show_changes { &diff } else { diff::HIDDEN } };
        if step.test {
            return Ok(Report::pending(format!("File {shown} is set to be updated"), changes));
        }
        let verb = if self.at_start { "Prepended" } else { "Appended" };
        Ok(Report::changed(format!("{verb} {} lines", lines.len()), changes))
    }

    fn missing_lines<'t>(&self, file: &TextFile, texts: &'t [String]) -> Result<Vec<&'t str>> {
        let mut lines = Vec::new();
        for text in self.presence.missing(file, texts)? {
            lines.extend(text.lines());
        }
        Ok(lines)
    }
}
