//! The command line of the programs that must stay small: `lexopt`, with pinch's wording.

use std::ffi::OsString;

use lexopt::{Arg, Error, Parser};

pub enum Word {
    /// With its dashes, and without any value: `-c`, `--out`.
    Flag(String),
    Plain(String),
}

pub struct Words(Parser);

impl Words {
    /// `words` does not start with the program's name.
    pub fn new(words: Vec<OsString>) -> Self {
        let mut parser = Parser::from_args(words);
        parser.set_short_equals(false);
        Self(parser)
    }

    pub fn of_this_process() -> Self {
        Self::new(std::env::args_os().skip(1).collect())
    }

    /// A dash before anything but a letter, as in a negative number, starts no flag.
    pub fn read(&mut self) -> Result<Option<Word>, String> {
        let is_plain = |word: &std::ffi::OsStr| matches!(word.as_encoded_bytes(), [b'-', next, ..] if *next != b'-' && !next.is_ascii_alphabetic());
        let arg = match self.0.try_raw_args().and_then(|mut raw| raw.next_if(is_plain)) {
            Some(word) => Some(Arg::Value(word)),
            None => self.0.next().map_err(explain)?,
        };
        Ok(match arg {
            Some(Arg::Short(letter)) => Some(Word::Flag(format!("-{letter}"))),
            Some(Arg::Long(name)) => Some(Word::Flag(format!("--{name}"))),
            Some(Arg::Value(word)) => Some(Word::Plain(text(word)?)),
            None => None,
        })
    }

    /// The value of the flag that was just read.
    pub fn value(&mut self) -> Result<String, String> {
        text(self.0.value().map_err(explain)?)
    }
}

fn text(word: OsString) -> Result<String, String> {
    word.into_string().map_err(|_| "an argument is not UTF-8".into())
}

fn explain(error: Error) -> String {
    match error {
        Error::MissingValue { option } => format!("{} needs a value", option.unwrap_or_default()),
        Error::UnexpectedValue { option, .. } => format!("{option} takes no value"),
        // `next` and `value` give no others.
        _ => "the command line cannot be read".into(),
    }
}
