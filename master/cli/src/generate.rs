//! Man pages and shell completions, made from the same text as `--help`.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use clap::{Arg, ArgAction, Command, CommandFactory};
use clap_complete::Shell;
use pinch_client::{Result, Stop};
use pinch_config::Role;

use crate::{copy, job, key, runner, shell};

/// The programs that read their flags by hand, to stay small, and the help of each.
fn without_clap() -> [(&'static str, String); 3] {
    [
        ("pinch-call", include_str!("../../../agent/src/call/help.txt").into()),
        ("pinch-agent", pinch_daemon::help("pinch-agent", Role::Agent)),
        ("pinch-master", pinch_daemon::help("pinch-master", Role::Master)),
    ]
}

fn commands() -> impl Iterator<Item = Command> {
    let own = [
        job::Flags::command,
        key::Flags::command,
        runner::Flags::command,
        copy::Flags::command,
        shell::Flags::command,
    ];
    let others = without_clap().map(|(name, help)| from_help(name, &help));
    own.into_iter().map(|command| command()).chain(others)
}

/// Reads a help text: what the program does, `Usage:`, lists of options under headings, and the rest.
fn from_help(name: &'static str, help: &str) -> Command {
    let mut paragraphs = help.split("\n\n");
    let mut command = Command::new(name)
        .version(env!("CARGO_PKG_VERSION"))
        .about(paragraphs.next().unwrap_or_default().to_owned())
        .disable_help_flag(true)
        .disable_version_flag(true);
    let mut closing = Vec::new();
    for paragraph in paragraphs {
        if let Some(usage) = paragraph.strip_prefix("Usage: ") {
            command = command.override_usage(usage.to_owned());
        } else if let Some((_, options)) =
            paragraph.split_once(":\n").filter(|(_, rest)| rest.trim_start().starts_with('-'))
        {
            command = command.args(options.lines().filter_map(option));
        } else {
            closing.push(paragraph);
        }
    }
    command.after_help(closing.join("\n\n"))
}

/// Reads a line such as `  -c, --config-dir DIR   What it means`.
fn option(line: &str) -> Option<Arg> {
    let (spelling, meaning) = line.trim().split_once("  ")?;
    let (short, long) = spelling.split_once("--")?;
    let (long, value) = long.split_once(' ').map_or((long, None), |(long, it)| (long, Some(it)));
    let option = Arg::new(long.to_owned())
        .long(long.to_owned())
        .short(short.chars().nth(1))
        .help(meaning.trim().to_owned());
    Some(match value {
        Some(value) => option.value_name(value.to_owned()),
        None => option.action(ArgAction::SetTrue),
    })
}

fn completions(shell: Shell, mut command: Command) -> Vec<u8> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    script
}

pub(crate) fn print_completions(shell: Shell, command: Command) -> Result<u8> {
    io::stdout().write_all(&completions(shell, command))?;
    Ok(0)
}

/// Lays the files out as they go under `/usr/share`.
pub(crate) fn write_all(root: &Path) -> Result<u8> {
    for command in commands() {
        let (name, mut page) = (command.get_name(), Vec::new());
        // Indented lines would be run together unless each is a paragraph.
        let closing = command.get_after_help().map(|it| it.to_string().replace("\n  ", "\n\n"));
        let for_man = command.clone().after_help(closing.unwrap_or_default());
        clap_mangen::Man::new(for_man).render(&mut page)?;
        let script = |shell| completions(shell, command.clone());
        for (folder, file, bytes) in [
            ("man/man1", format!("{name}.1"), page),
            ("bash-completion/completions", name.into(), script(Shell::Bash)),
            ("zsh/site-functions", format!("_{name}"), script(Shell::Zsh)),
            ("fish/vendor_completions.d", format!("{name}.fish"), script(Shell::Fish)),
        ] {
            let path = root.join(folder).join(file);
            fs::create_dir_all(root.join(folder)).and_then(|()| fs::write(&path, bytes)).map_err(
                |error| Stop::Failed(format!("cannot write {}: {error}", path.display())),
            )?;
        }
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_consistent_and_gets_a_page() {
        let root = tempfile::tempdir().unwrap();
        write_all(root.path()).unwrap();
        for command in commands() {
            let page = root.path().join(format!("man/man1/{}.1", command.get_name()));
            assert!(fs::read_to_string(page).unwrap().contains(r"config\-dir"));
            command.debug_assert();
        }
    }

    #[test]
    fn every_option_of_a_help_text_is_read() {
        for (name, help) in without_clap() {
            let listed = help.lines().filter(|line| line.trim_start().starts_with('-')).count();
            assert_eq!(from_help(name, &help).get_arguments().count(), listed, "{name}");
        }
    }
}
