//! `cmd_json` and `cmd_yaml`: the output of a command, in which `%s` stands for the id.

use pinch_runtime::process::{Command, split_words};
use pinch_runtime::{Args, Cx};
use pinch_value::{Map, json};

use super::{Failure, mapping, settings};
use crate::limits::PILLAR_COMMAND_TIME;

/// As in Salt, this one has no shell.
pub(super) fn json(cx: &Cx, args: Args) -> Result<Map, Failure> {
    let words = split_words(&line(cx, args)?).map_err(|_| "a quote is not closed".to_owned())?;
    let (program, words) = words.split_first().ok_or("the command is empty".to_owned())?;
    let output = run(Command::new(cx, program).args(words))?;
    let data = json::parse(&output).map_err(|error| {
        Failure::quoting(&format!("its output is not JSON, at line {}", error.line), error.message)
    });
    mapping(data?)
}

pub(super) fn yaml(cx: &Cx, args: Args) -> Result<Map, Failure> {
    let output = run(&mut Command::shell(cx, &line(cx, args)?))?;
    let data = pinch_yaml::load(&output).map_err(|error| {
        Failure::quoting(&format!("its output is not YAML, at line {}", error.line), error.message)
    });
    mapping(data?)
}

fn line(cx: &Cx, args: Args) -> Result<String, Failure> {
    let settings = settings(args, &["command"])?;
    let line = settings.str("command").ok_or("it needs a command".to_owned())?;
    // A device chooses its id, and no quoting is right for every place that `%s` may stand in.
    let is_plain = |letter: char| letter.is_alphanumeric() || "._-@:+=".contains(letter);
    if line.contains("%s") && (cx.id().starts_with('-') || !cx.id().chars().all(is_plain)) {
        let why = "an id in a command may have only letters, digits and ._-@:+=, and no dash first";
        return Err(why.to_owned().into());
    }
    Ok(line.replace("%s", cx.id()))
}

fn run(command: &mut Command) -> Result<String, Failure> {
    let ran =
        command.timeout(PILLAR_COMMAND_TIME).output().map_err(|error| error.into_message())?;
    if ran.code != 0 {
        let clue = format!("its command exited with code {}", ran.code);
        return Err(Failure::quoting(&clue, format_args!("{:.1000}", ran.stderr.trim())));
    }
    // This stands for the bytes that were not text, and a secret with it would be a wrong one.
    if ran.stdout.contains(char::REPLACEMENT_CHARACTER) {
        return Err("its output is not UTF-8, or holds U+FFFD".to_owned().into());
    }
    Ok(ran.stdout)
}
