//! What the output flags and their config keys choose.

use std::str::FromStr;

use pinch_config::{Name, key};
use pinch_value::{Map, Value, did_you_mean};

use crate::Palette;
use crate::limits::INDENT;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Nested,
    Json,
    Yaml,
    Txt,
    Raw,
    Quiet,
    Key,
    Highstate,
}

impl Format {
    pub const NAMES: [&str; 8] =
        ["nested", "json", "yaml", "txt", "raw", "quiet", "key", "highstate"];

    /// Whether any other line in the output would stop it from parsing.
    pub fn is_for_programs(self) -> bool {
        matches!(self, Self::Json | Self::Yaml | Self::Raw)
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name {
            "nested" => Self::Nested,
            "json" => Self::Json,
            "yaml" => Self::Yaml,
            "txt" | "text" => Self::Txt,
            "raw" => Self::Raw,
            "quiet" => Self::Quiet,
            "key" => Self::Key,
            "highstate" => Self::Highstate,
            _ => return Err(unknown("an outputter", name, &Self::NAMES)),
        })
    }
}

fn unknown(what: &str, name: &str, known: &[&str]) -> String {
    let hint = did_you_mean(name, known.iter().copied());
    format!("'{name}' is not {what}; there are {}.{hint}", known.join(", "))
}

/// Which steps of a state run are printed in full. The others take one line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StateDetail {
    #[default]
    Full,
    Terse,
    /// Those that failed.
    Mixed,
    /// Those that failed or changed something.
    Changes,
    /// Those whose result is in neither `terse` nor `exclude`.
    Filter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateOptions {
    pub detail: StateDetail,
    /// Shows a step's ID in place of its name.
    pub by_id: bool,
    /// Shows steps that succeeded without changes.
    pub verbose: bool,
    /// Shows start times and durations.
    pub profile: bool,
    /// Results (`True`, `False`, `None`) that the filter shortens.
    pub terse: Vec<String>,
    /// Results that the filter leaves out.
    pub exclude: Vec<String>,
}

impl Default for StateOptions {
    fn default() -> Self {
        let (terse, exclude) = Default::default();
        Self {
            detail: StateDetail::Full,
            by_id: false,
            verbose: true,
            profile: true,
            terse,
            exclude,
        }
    }
}

impl StateOptions {
    pub const DETAILS: [&str; 5] = ["full", "terse", "mixed", "changes", "filter"];

    /// Takes a value of `--state-output`.
    pub fn set_detail(&mut self, name: &str) -> Result<(), String> {
        let lower = name.to_ascii_lowercase();
        self.by_id = lower.ends_with("_id");
        self.detail = match lower.strip_suffix("_id").unwrap_or(&lower) {
            "full" => StateDetail::Full,
            "terse" => StateDetail::Terse,
            "mixed" => StateDetail::Mixed,
            "changes" => StateDetail::Changes,
            "filter" => StateDetail::Filter,
            _ => return Err(unknown("a state output", name, &Self::DETAILS)),
        };
        Ok(())
    }

    /// Takes the filter's lists from two keys of a config, or of a job's named arguments.
    pub fn set_filter(&mut self, source: &Map, terse: &str, exclude: &str) {
        for (key, results) in [(terse, &mut self.terse), (exclude, &mut self.exclude)] {
            *results = match source.get(key) {
                None | Some(Value::Null) => continue,
                Some(Value::List(items)) => items.iter().map(Value::to_string).collect(),
                Some(one) => one.to_string().split(',').map(str::to_owned).collect(),
            };
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// `None` lets each return name the outputter that suits it.
    pub format: Option<Format>,
    pub palette: Palette,
    /// For JSON and YAML; a negative one puts a return on one line.
    pub indent: Option<i64>,
    /// Salt's `--static`: returns make one document, in order of id as far as they can be held.
    pub one_document: bool,
    pub states: StateOptions,
}

impl Options {
    /// From a `master` or `minion` config. Colour is on only if `terminal`, and `NO_COLOR` unset.
    pub fn from_config(config: &Map, terminal: bool) -> Result<Self, String> {
        let switch = |key: Name, default| key.in_opts(config).as_bool().unwrap_or(default);
        let name = |key: Name| key.in_opts(config).as_str().filter(|name| !name.is_empty());
        let mut options = Self::default();
        let declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        options.palette.enabled = terminal && !declined && switch(key::color, true);
        options.format = name(key::output).map(str::parse).transpose()?;
        if let Some(indent) = key::output_indent.in_opts(config).as_int() {
            options.set_indent(indent)?;
        }
        let states = &mut options.states;
        states.set_detail(name(key::state_output).unwrap_or("full"))?;
        states.verbose = switch(key::state_verbose, true) && !switch(key::state_output_diff, false);
        states.profile = switch(key::state_output_profile, true);
        states.set_filter(
            config,
            key::state_output_terse.as_str(),
            key::state_output_exclude.as_str(),
        );
        Ok(options)
    }

    pub fn set_indent(&mut self, indent: i64) -> Result<(), String> {
        if indent > INDENT {
            return Err(format!("an indent of {indent} is over the limit of {INDENT}"));
        }
        self.indent = Some(indent);
        Ok(())
    }
}

/// The value of a flag such as `--state-verbose=False`.
pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("'{text}' is neither True nor False")),
    }
}
