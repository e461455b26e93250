//! The settings of `jinja_env`, `jinja_sls_env` and a `#jinja2:` first line.

use pinch_config::key;
use pinch_value::Map;

use crate::error::{Result, refuse};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// What opens and what closes a tag, an expression and a comment.
    pub block: [String; 2],
    pub variable: [String; 2],
    pub comment: [String; 2],
    pub trim_blocks: bool,
    pub lstrip_blocks: bool,
    pub keep_trailing_newline: bool,
    pub newline: String,
}

impl Options {
    /// The settings that the configuration gives an SLS file, or any other template.
    pub fn configured(opts: &Map, is_sls: bool) -> Result<Self> {
        let mut options = Self {
            block: ["{%".into(), "%}".into()],
            variable: ["{{".into(), "}}".into()],
            comment: ["{#".into(), "#}".into()],
            trim_blocks: key::jinja_trim_blocks.in_opts(opts).truthy(),
            lstrip_blocks: key::jinja_lstrip_blocks.in_opts(opts).truthy(),
            keep_trailing_newline: false,
            newline: "\n".into(),
        };
        let key = if is_sls { key::jinja_sls_env } else { key::jinja_env };
        if let Some(settings) = key.in_opts(opts).as_map() {
            options.apply(settings)?;
        }
        Ok(options)
    }

    pub fn apply(&mut self, settings: &Map) -> Result<()> {
        for (key, value) in settings {
            let key = key.to_string().to_lowercase();
            let text = || match value.as_str() {
                Some(text) if !text.is_empty() => Ok(text.to_owned()),
                _ => Err(format!("the Jinja setting {key} must be a string that is not empty")),
            };
            match key.as_str() {
                "block_start_string" => self.block[0] = text()?,
                "block_end_string" => self.block[1] = text()?,
                "variable_start_string" => self.variable[0] = text()?,
                "variable_end_string" => self.variable[1] = text()?,
                "comment_start_string" => self.comment[0] = text()?,
                "comment_end_string" => self.comment[1] = text()?,
                "newline_sequence" => self.newline = text()?,
                "trim_blocks" => self.trim_blocks = value.truthy(),
                "lstrip_blocks" => self.lstrip_blocks = value.truthy(),
                "keep_trailing_newline" => self.keep_trailing_newline = value.truthy(),
                "line_statement_prefix" | "line_comment_prefix" if !value.truthy() => {}
                _ => refuse!("the Jinja setting {key} is not supported"),
            }
        }
        Ok(())
    }

    /// Whether rendering `source` could give anything but `source`.
    pub fn affects(&self, source: &str) -> bool {
        let openers = [&self.block[0], &self.variable[0], &self.comment[0]];
        // Without vector instructions, one character is found far sooner than two.
        let may_hold = |opener: &str| opener.chars().all(|letter| source.contains(letter));
        self.keep_trailing_newline
            || self.newline != "\n"
            || openers.iter().any(|opener| may_hold(opener) && source.contains(opener.as_str()))
    }
}
