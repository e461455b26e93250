//! Which names a file may go by. It is read for them and not run, so that syncing runs no code
//! and a call loads only the module that it needs.

use pinch_runtime::process::interpreter;

pub fn is_python(path: &str) -> bool {
    path.ends_with(".py")
}

/// The name of `_modules/NAME.ext`, `_modules/NAME` or `_modules/NAME/__init__.py`.
pub fn stem(path: &str) -> Option<&str> {
    let (_, inside) = path.split_once('/')?;
    let name = match inside.split_once('/') {
        Some((package, "__init__.py")) => package,
        Some(_) => return None,
        None => inside.rsplit_once('.').map_or(inside, |(name, _)| name),
    };
    let is_backup = [".bak", ".orig", "~"].iter().any(|ending| inside.ends_with(ending));
    (is_name(name) && !name.starts_with('_') && !is_backup).then_some(name)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || it == '_' || it == '-')
}

/// None at all if the file is no module, such as a README or a module's data.
pub fn names(path: &str, contents: &[u8]) -> Vec<String> {
    let runs =
        is_python(path) || interpreter(contents).is_some() || contents.starts_with(b"\x7fELF");
    let mut names: Vec<String> = stem(path).filter(|_| runs).into_iter().map(Into::into).collect();
    if is_python(path) && !names.is_empty() {
        names.extend(virtual_names(&String::from_utf8_lossy(contents)).map(Into::into));
        names.dedup();
    }
    names
}

/// The quoted words in the `__virtualname__` line and in the body of `__virtual__`.
fn virtual_names(source: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let lines = source.trim_start_matches('\u{feff}').lines().filter(move |line| {
        if !line.is_empty() && !line.starts_with([' ', '\t', '#']) {
            inside = line.starts_with("def __virtual__");
        }
        line.trim_start().starts_with("__virtualname__") || inside && line.contains("return")
    });
    lines.flat_map(|line| line.split(['"', '\'']).skip(1).step_by(2)).filter(|word| is_name(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_python_file_goes_by_its_own_name_and_its_virtual_ones() {
        let source = "__virtualname__ = 'led'\r\n\r\ndef __virtual__():\n    if old:\n        \
            return \"lamp\"\n\n    return False, 'no GPIO here'\ndef on():\n    return 'lit'\n";
        assert_eq!(names("_modules/pi_led.py", source.as_bytes()), ["pi_led", "led", "lamp"]);
    }

    #[test]
    fn only_python_scripts_and_programs_are_modules() {
        assert_eq!(names("_modules/fan.sh", b"#!/bin/sh\n"), ["fan"]);
        assert_eq!(names("_modules/fan", b"\x7fELF"), ["fan"]);
        assert_eq!(names("_modules/fan/__init__.py", b""), ["fan"]);
        for path in [
            "_modules/fan/parts.py",
            "_modules/__init__.py",
            "_modules/fan.py~",
            "_modules/fan.py.bak",
        ] {
            assert!(names(path, b"#!/bin/sh\n").is_empty(), "{path}");
        }
        assert!(names("_modules/README.md", b"# Modules").is_empty());
    }
}
