//! Kernel settings, through `/proc/sys`, and the file that brings them back at boot.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use pinch_runtime::{Cx, Doing, Error, Report, Result, fail, functions, states};
use pinch_undo::{When, recording};
use pinch_value::{Map, Sort, Value, map};

use crate::{check, machine};

functions! {
    /// Returns a kernel setting.
    Volatile "sysctl.get" fn get(cx, name: String) -> String {
        read(cx, &name)
    }

    /// Sets a kernel setting until the next boot.
    Durable "sysctl.assign" fn assign(cx, name: String, value: Value) -> Map {
        write(cx, &name, &spelled(&value)?)?;
        Ok(map! { &name => read(cx, &name)? })
    }

    /// Sets a kernel setting for good, and returns "Updated" or "Already set".
    Durable "sysctl.persist" fn persist(
        cx, name: String, value: Value, config: Option<String> = None,
    ) -> &'static str {
        let changed = converge(cx, &name, &spelled(&value)?, config, false)?;
        Ok(if changed { "Updated" } else { "Already set" })
    }

    /// Returns the file in which settings are kept.
    Volatile "sysctl.default_config" fn default_config(cx) -> &'static str {
        Ok(default_file(cx))
    }
}

states! {
    /// Keeps a kernel setting, now and in `config` for the next boot.
    "sysctl.present" fn present(step, name: String, value: Value, config: Option<String> = None) {
        let value = spelled(&value)?;
        Ok(match (converge(step, &name, &value, config, step.test)?, step.test) {
            (false, _) => {
                Report::unchanged(format!("Sysctl value {name} = {value} is already set"))
            }
            (true, true) => Report::pending(
                format!("Sysctl option {name} set to be changed to {value}"),
                Map::new(),
            ),
            (true, false) => Report::changed(
                format!("Updated sysctl value {name} = {value}"),
                map! { name => value },
            ),
        })
    }
}

fn default_file(cx: &Cx) -> &'static str {
    if machine::runs_systemd(cx) { "/etc/sysctl.d/99-salt.conf" } else { "/etc/sysctl.conf" }
}

fn spelled(value: &Value) -> Result<String> {
    let text = value.as_bool().map_or_else(|| value.to_string(), |flag| u8::from(flag).to_string());
    Ok(check::line("a sysctl value", text.trim())?.into())
}

/// The path beneath `/proc/sys`. If the first separator is a dot, dots and slashes change places,
/// which is how an interface named `eth0.1` is reached (sysctl.d(5)).
fn relative_path(name: &str) -> String {
    if name.chars().find(|c| matches!(c, '.' | '/')) == Some('/') {
        return name.into();
    }
    name.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/")
}

fn setting(cx: &Cx, name: &str) -> Result<PathBuf> {
    let relative = relative_path(check::word_without("sysctl", name, "=#;")?);
    if relative.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(Error::invalid(format!("{name:?} is not the name of a kernel setting")));
    }
    Ok(machine::path(cx, "/proc/sys").join(relative))
}

fn read(cx: &Cx, name: &str) -> Result<String> {
    Ok(fs::read_to_string(setting(cx, name)?).doing("read the setting", name)?.trim_end().into())
}

fn write(cx: &Cx, name: &str, value: &str) -> Result<()> {
    let path = setting(cx, name)?;
    if !path.exists() {
        fail!("sysctl {name} does not exist");
    }
    match read(cx, name) {
        Ok(old) => {
            let args = map! { "name" => name, "value" => old };
            let action = map! { "function" => "sysctl.assign", "args" => args };
            recording::inverse(&format!("sysctl {name}"), When::InTurn, action)?;
        }
        Err(_) => pinch_os::changes::announce(&path, pinch_os::changes::Change::Unknown)?,
    }
    let file = File::options().write(true).truncate(true).open(path);
    file.and_then(|mut it| it.write_all(format!("{value}\n").as_bytes())).doing("set", name)
}

/// Whether the kernel prints these numbers so. It reads hexadecimal and octal, joins a list into
/// ranges, and keeps the end of a row of which only the start is given.
fn is_printed_as(value: &str, printed: &str) -> bool {
    let number = |it: &str| match it.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(it, if it.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let ranges = |list: &str| {
        let range = |it: &str| {
            let (low, high) = it.split_once('-').unwrap_or((it, it));
            number(low).zip(number(high))
        };
        let mut ranges: Vec<_> = list.split(',').map(range).collect::<Option<_>>()?;
        ranges.order();
        ranges.dedup_by(|next, last| {
            let joins = next.0 <= last.1.saturating_add(1);
            last.1 = if joins { last.1.max(next.1) } else { last.1 };
            joins
        });
        Some(ranges)
    };
    let mut printed = printed.split_whitespace();
    let is_next = |word| ranges(word).is_some_and(|it| Some(it) == printed.next().and_then(ranges));
    !value.is_empty() && value.split_whitespace().all(is_next)
}

/// The kernel comes first, so that a value it refuses is not kept. Returns whether anything
/// differed.
fn converge(
    cx: &Cx,
    name: &str,
    value: &str,
    config: Option<String>,
    dry_run: bool,
) -> Result<bool> {
    setting(cx, name)?;
    let is_value = |text: &str| text.split_whitespace().eq(value.split_whitespace());
    let file = machine::path(
        cx,
        check::absolute("config", config.as_deref().unwrap_or(default_file(cx)))?,
    );
    let mut lines = machine::read_lines(&file)?;
    let sets_it = |line: &str| {
        // A leading '-' only silences errors.
        let key = line.split_once('=').map(|it| it.0.trim().trim_start_matches('-'));
        key.is_some_and(|key| relative_path(key) == relative_path(name))
    };
    let last = lines.iter().rfind(|line| sets_it(line)).and_then(|line| line.split_once('='));
    let is_kept = last.is_some_and(|it| is_value(it.1));
    let before = read(cx, name).ok();
    let mut is_live = before.as_ref().is_some_and(|it| is_value(it) || is_printed_as(value, it));
    // Some settings can only be written, and then the file is all there is to go by.
    is_live |= is_kept && before.is_none() && setting(cx, name)?.is_file();
    if !is_live && !dry_run {
        write(cx, name, value)?;
        // The kernel may round a value, and then reads as it did.
        is_live = before.is_some() && read(cx, name).ok() == before;
    }
    if !is_kept && !dry_run {
        machine::set_line(&mut lines, &sets_it, Some(format!("{name} = {value}")));
        machine::write_lines(&file, &lines)?;
    }
    Ok(!is_live || !is_kept)
}
