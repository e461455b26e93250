//! Jinja as Salt has it.
//!
//! Salt's templates are Python programs in all but syntax: they change lists and dicts in place,
//! call Python's methods, and print values that are then read back as YAML. The Jinja engines for
//! Rust differ in just those things, and putting each right from outside takes a rewrite of the
//! syntax tree and a second set of values. A parser and a tree-walking interpreter of our own are
//! smaller than that, and know where every byte of the output was written.
//!
//! `syntax` turns text into a tree, `eval` runs it, `object` holds Python's values and `builtins`
//! the filters, tests and methods. Only templates are ever parsed: what an expression yields is
//! never rendered again.

mod budget;
mod builtins;
mod error;
mod eval;
mod host;
pub mod limits;
mod object;
mod output;
pub mod outside;
mod paths;
mod session;
mod survey;
mod syntax;
pub mod untrusted;
mod wrap;

use std::borrow::Cow;

pub use error::{Error, ErrorKind};
pub use host::Host;
pub use output::{Output, Place, Printed};
use pinch_value::{Map, Value, json};
pub use session::Session;
pub use survey::{Reach, Use, Used};
use syntax::Options;
pub use wrap::wrap;

/// A template and what it is rendered with.
#[derive(Clone, Copy)]
pub struct Template<'a> {
    pub source: &'a str,
    /// Its name in errors: its path beneath the roots, if it has one.
    pub path: &'a str,
    /// Where the files that it imports are found.
    pub saltenv: &'a str,
    /// The SLS that it is, or empty for any other template.
    pub sls: &'a str,
    /// Variables beside `salt`, `grains`, `pillar`, `opts` and the path variables.
    pub context: &'a Map,
}

pub fn render(host: &dyn Host, template: Template<'_>) -> Result<Output, Error> {
    run(host, template).map_err(|fault| *fault.at(template.path, 0).0)
}

/// Without running a template: its syntax error, or else what it needs of the device and the tree,
/// in branches that would not be taken too.
pub fn survey(host: &dyn Host, source: &str, path: &str) -> Result<Vec<Use>, Error> {
    let parsed =
        prepare(host, source, path.ends_with(".sls")).and_then(|(source, first_line, options)| {
            syntax::parse(&source, path, first_line, &options)
        });
    let file = parsed.map_err(|fault| *fault.at(path, 0).0)?;
    let mut survey = survey::Survey { host, path, reach: Reach::Always, found: Vec::new() };
    survey.body(&file.body);
    Ok(survey.found)
}

/// The text to parse, the number of its first line, and the settings to parse it with.
fn prepare<'a>(
    host: &dyn Host,
    source: &'a str,
    is_sls: bool,
) -> error::Result<(Cow<'a, str>, usize, Options)> {
    let (source, mut options) = (clean(source), Options::configured(host.opts(), is_sls)?);
    let Some((settings, rest)) = own_settings(&source) else { return Ok((source, 1, options)) };
    options.apply(&settings).map_err(|fault| fault.on_line(1))?;
    Ok((rest.into(), 2, options))
}

fn run(host: &dyn Host, template: Template<'_>) -> error::Result<Output> {
    let shadow = untrusted::shadow_of(template.source);
    if shadow.is_some_and(|shadow| untrusted::is_more_than_words(template.source, &shadow)) {
        error::refuse!("a device's text cannot be run as a template");
    }
    let (source, first_line, options) = prepare(host, template.source, !template.sls.is_empty())?;
    if !options.affects(&source) {
        return Ok(Output::from_line(template.path, first_line, source.into_owned()));
    }
    let _level = budget::Level::enter()?;
    let own_session = Session::default();
    let session = host.session().unwrap_or(&own_session);
    let file = session.outermost(&source, template.path, first_line, &options)?;
    let mut output = eval::Render::new(host, session, &options, template).run(&file)?;
    // Jinja drops a file's last newline. Salt puts back that of the outermost file, and no other.
    if source.ends_with('\n') {
        let line = first_line + source.lines().count() - 1;
        output.write("\n", &file.path, line, output::Origin::Template)?;
    }
    // A function that renders a template hands its text on to the template that called it.
    if output.shadow.is_some() {
        output.to_text();
    }
    Ok(output)
}

/// A source without its byte order mark, and with every kind of newline as `\n`.
fn clean(source: &str) -> Cow<'_, str> {
    let source = source.trim_start_matches('\u{feff}');
    match source.contains('\r') {
        true => source.replace("\r\n", "\n").replace('\r', "\n").into(),
        false => source.into(),
    }
}

/// The settings of a `#jinja2: {...}` line, first or after a `#!` line, and the source without it.
fn own_settings(source: &str) -> Option<(Map, String)> {
    let has_shebang = source.starts_with("#!") && !source.starts_with("#!/");
    let (before, rest) = source.split_at(if has_shebang { source.find('\n')? + 1 } else { 0 });
    let (header, after) = rest.strip_prefix("#jinja2:")?.split_once('\n')?;
    let settings = json::parse(header).ok().and_then(Value::into_map)?;
    Some((settings, [before, after].concat()))
}
