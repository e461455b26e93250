//! The daemons' command line.

use std::path::PathBuf;

use pinch_config::{Name, Role, key};
use pinch_os::flags::{Word, Words};
use pinch_value::Map;

#[derive(Debug, Default, PartialEq)]
pub(crate) enum Action {
    #[default]
    Serve,
    Check,
    MoveStore,
    Help,
    Version,
}

#[derive(Debug, Default)]
pub(crate) struct Flags {
    pub action: Action,
    pub folder: Option<PathBuf>,
    /// These win over the files.
    pub overrides: Vec<(Name, String)>,
    /// The settings that `--join` is to save.
    pub joining: Map,
    pub proxied: Option<String>,
}

impl Flags {
    pub(crate) fn parse(role: Role, mut words: Words) -> Result<Self, String> {
        let (mut flags, is_agent) = (Self::default(), role == Role::Agent);
        while let Some(Word::Flag(word) | Word::Plain(word)) = words.read()? {
            let mut join = |key: Name, value| drop(flags.joining.insert(key.as_str(), value));
            match word.as_str() {
                "-c" | "--config-dir" => flags.folder = Some(words.value()?.into()),
                "-l" | "--log-level" => flags.overrides.push((key::log_level, words.value()?)),
                "--log-file" => flags.overrides.push((key::log_file, words.value()?)),
                "--pid-file" => flags.overrides.push((key::pidfile, words.value()?)),
                "-u" | "--user" => flags.overrides.push((key::user, words.value()?)),
                "--join" if is_agent => join(key::master, words.value()?),
                "--finger" if is_agent => join(key::master_finger, words.value()?),
                "--token" if is_agent => join(key::enrol_token, words.value()?),
                "--id" if is_agent => join(key::id, words.value()?),
                "--proxyid" if is_agent => flags.proxied = Some(words.value()?),
                "--move-store" if !is_agent => flags.choose(Action::MoveStore)?,
                "--check-config" => flags.choose(Action::Check)?,
                "-V" | "--version" => return Ok(Self { action: Action::Version, ..flags }),
                "-h" | "--help" => return Ok(Self { action: Action::Help, ..flags }),
                _ => return Err(format!("unknown option {word:?}")),
            }
        }
        if flags.proxied.is_some() && !flags.joining.is_empty() {
            return Err("--proxyid does not go with --join and its options".into());
        }
        Ok(flags)
    }

    fn choose(&mut self, action: Action) -> Result<(), String> {
        if self.action != Action::Serve && self.action != action {
            return Err("give --check-config or --move-store, not both".into());
        }
        self.action = action;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(role: Role, line: &str) -> Result<Flags, String> {
        Flags::parse(role, Words::new(line.split(' ').map(Into::into).collect()))
    }

    #[test]
    fn a_value_is_joined_to_its_flag_or_follows_it() {
        let flags =
            parse(Role::Agent, "-c /a -ldebug --join=m:1 --token -x --check-config").unwrap();
        assert_eq!((flags.action, flags.folder), (Action::Check, Some("/a".into())));
        assert_eq!(flags.overrides, [(key::log_level, "debug".into())]);
        assert_eq!(flags.joining, pinch_value::map! { "master" => "m:1", "enrol_token" => "-x" });
    }

    #[test]
    fn bad_usage_names_the_word_but_no_value() {
        assert_eq!(parse(Role::Master, "--user").unwrap_err(), "--user needs a value");
        assert_eq!(
            parse(Role::Master, "--token=secret").unwrap_err(),
            "unknown option \"--token\""
        );
        assert_eq!(parse(Role::Agent, "start").unwrap_err(), "unknown option \"start\"");
    }

    #[test]
    fn no_flag_overrules_another() {
        for line in ["--check-config --move-store", "--move-store --check-config"] {
            assert!(parse(Role::Master, line).unwrap_err().contains("not both"));
        }
        assert!(parse(Role::Master, "--check-config --check-config").is_ok());
        assert!(parse(Role::Agent, "--proxyid plc --join m").unwrap_err().contains("--proxyid"));
    }

    #[test]
    fn every_flag_in_the_help_is_read() {
        for role in [Role::Agent, Role::Master] {
            let help = crate::help("pinch", role);
            let options = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
            let words = options.flat_map(|line| line.split("  ").next().unwrap().split([' ', ',']));
            for flag in words.filter(|word| word.starts_with('-')) {
                let refusal = parse(role, flag).err().unwrap_or_default();
                assert!(!refusal.contains("unknown"), "{refusal}");
            }
        }
    }
}
