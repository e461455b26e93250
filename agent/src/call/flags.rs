//! Reads the command line. As in Salt, flags may stand anywhere before a `--`.

use std::path::PathBuf;

use pinch_os::flags::{Word, Words};
use pinch_output::{Format, Options, parse_switch};
use pinch_value::did_you_mean;

pub(super) const HELP: &str = include_str!("help.txt");

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Action {
    #[default]
    Call,
    Grains,
    Doc,
    Diagnose,
    Help,
    Version,
}

#[derive(Debug, Default)]
pub(super) struct Flags {
    pub action: Action,
    /// The function and its arguments.
    pub words: Vec<String>,
    pub config_dir: Option<PathBuf>,
    pub local: bool,
    pub file_roots: Vec<PathBuf>,
    pub pillar_roots: Vec<PathBuf>,
    pub id: Option<String>,
    pub log_level: Option<String>,
    pub retcode_passthrough: bool,
    pub metadata: bool,
    pub out_file: Option<PathBuf>,
    pub append: bool,
    pub format: Option<Format>,
    indent: Option<i64>,
    state_output: Option<String>,
    state_verbose: Option<bool>,
    color: Option<bool>,
}

impl Flags {
    pub(super) fn parse(mut words: Words) -> Result<Self, String> {
        let mut flags = Self::default();
        while let Some(word) = words.read()? {
            match word {
                Word::Flag(name) => flags.set(&name, &mut words)?,
                Word::Plain(word) => flags.words.push(word),
            }
        }
        match (flags.action, flags.words.len()) {
            (Action::Call, 0) => Err("name a function to run, such as test.ping".into()),
            (Action::Grains, 1..) => Err("--grains takes no function".into()),
            (Action::Diagnose, 1..) => Err("--diagnose takes no function".into()),
            _ => Ok(flags),
        }
    }

    fn set(&mut self, name: &str, words: &mut Words) -> Result<(), String> {
        let mut value = || words.value();
        match name {
            "-h" | "--help" => self.action = Action::Help,
            "-V" | "--version" | "--versions-report" => self.action = Action::Version,
            "-g" | "--grains" => self.action = Action::Grains,
            "-d" | "--doc" | "--documentation" => self.action = Action::Doc,
            "--diagnose" => self.action = Action::Diagnose,
            "-c" | "--config-dir" => self.config_dir = Some(value()?.into()),
            "--local" => self.local = true,
            "--file-root" => self.file_roots.push(value()?.into()),
            "--pillar-root" => self.pillar_roots.push(value()?.into()),
            "--id" => self.id = Some(value()?),
            "-l" | "--log-level" => self.log_level = Some(value()?),
            "--retcode-passthrough" => self.retcode_passthrough = true,
            "--metadata" => self.metadata = true,
            "--out" | "--output" => self.format = Some(value()?.parse()?),
            "--out-indent" | "--output-indent" => {
                self.indent = Some(value()?.parse().map_err(|_| format!("{name} needs a number"))?);
            }
            "--out-file" | "--output-file" => self.out_file = Some(value()?.into()),
            "--out-file-append" | "--output-file-append" => self.append = true,
            "--state-output" | "--state_output" => self.state_output = Some(value()?),
            "--state-verbose" | "--state_verbose" => {
                self.state_verbose = Some(parse_switch(&value()?)?);
            }
            "--no-color" | "--no-colour" => self.color = Some(false),
            "--force-color" | "--force-colour" => self.color = Some(true),
            _ => {
                let known = HELP.split_whitespace().filter(|word| word.starts_with("--"));
                return Err(format!("there is no flag {name}.{}", did_you_mean(name, known)));
            }
        }
        Ok(())
    }

    /// Lays the output flags over what the config chose.
    pub(super) fn override_output(&self, options: &mut Options) -> Result<(), String> {
        options.format = self.format.or(options.format);
        options.palette.enabled = self.color.unwrap_or(options.palette.enabled);
        options.states.verbose = self.state_verbose.unwrap_or(options.states.verbose);
        self.indent.map_or(Ok(()), |indent| options.set_indent(indent))?;
        self.state_output.as_ref().map_or(Ok(()), |name| options.states.set_detail(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Flags, String> {
        Flags::parse(Words::new(line.split(' ').map(Into::into).collect()))
    }

    #[test]
    fn flags_stand_anywhere_before_a_double_dash() {
        let flags = parse("-linfo test.arg -5 --out json --id=a=b -- --local").unwrap();
        assert_eq!(flags.words, ["test.arg", "-5", "--local"]);
        assert_eq!((flags.log_level.as_deref(), flags.id.as_deref()), (Some("info"), Some("a=b")));
        assert_eq!((flags.format, flags.local), (Some(Format::Json), false));
    }

    #[test]
    fn bad_usage_names_the_flag() {
        assert_eq!(parse("test.ping -c").unwrap_err(), "-c needs a value");
        assert_eq!(parse("test.ping --local=no").unwrap_err(), "--local takes no value");
        assert!(parse("test.ping --locl").unwrap_err().contains("--local"));
    }

    #[test]
    fn every_flag_in_the_help_is_read() {
        let options = HELP.lines().map(str::trim).filter(|line| line.starts_with('-'));
        for word in options.flat_map(|line| line.split("  ").next().unwrap().split([' ', ','])) {
            let refusal = parse(&format!("{word} 1 test.ping")).err().unwrap_or_default();
            assert!(!refusal.contains("no flag"), "{refusal}");
        }
    }
}
