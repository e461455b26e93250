//! The keyboard's layout, in the file that the console reads at boot.

use std::path::PathBuf;

use pinch_runtime::{Cx, Report, Result, functions, states};
use pinch_system::{check, machine};
use pinch_value::{Map, map};

functions! {
    /// Returns the system's keyboard layout.
    Volatile "keyboard.get_sys" fn get_sys(cx) -> String {
        current(cx)
    }

    /// Sets the system's keyboard layout from the next boot on, and returns it.
    Durable "keyboard.set_sys" fn set_sys(cx, layout: String) -> String {
        choose(cx, &layout).map(|()| layout)
    }
}

states! {
    /// Sets the system's keyboard layout, such as `gb`, from the next boot on.
    "keyboard.system" fn system(step, name: String) {
        if current(step)? == name {
            return Ok(Report::unchanged(format!("System layout {name} already set")));
        }
        if step.test {
            return Ok(Report::pending(format!("System layout {name} needs to be set"), Map::new()));
        }
        choose(step, &name)?;
        Ok(Report::changed(format!("Set system keyboard layout {name}"), map! { "layout" => name }))
    }
}

/// Debian's file and its key, or else systemd's.
fn settings(cx: &Cx) -> (PathBuf, &'static str) {
    match machine::has(cx, "/etc/debian_version") {
        true => (machine::path(cx, "/etc/default/keyboard"), "XKBLAYOUT="),
        false => (machine::path(cx, "/etc/vconsole.conf"), "KEYMAP="),
    }
}

fn current(cx: &Cx) -> Result<String> {
    let (file, key) = settings(cx);
    let text = machine::read(&file)?;
    let value = text.lines().rev().find_map(|line| line.trim().strip_prefix(key));
    Ok(value.unwrap_or_default().trim_matches(['"', '\'']).into())
}

fn choose(cx: &Cx, layout: &str) -> Result<()> {
    // Shells read this file.
    check::word_without("layout", layout, "\"'`$\\")?;
    let (file, key) = settings(cx);
    let mut lines = machine::read_lines(&file)?;
    machine::set_line(
        &mut lines,
        &|it| it.trim().starts_with(key),
        Some(format!("{key}\"{layout}\"")),
    );
    machine::write_lines(&file, &lines)
}
