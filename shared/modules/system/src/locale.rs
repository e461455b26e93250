//! Locales: generating one, and choosing the system's.

use std::path::PathBuf;

use pinch_runtime::{Cx, Report, Result, fail, functions, states};
use pinch_value::{Map, map};

use crate::tool::Tool;
use crate::{check, machine};

const SUPPORTED: &str = "/usr/share/i18n/SUPPORTED";
const TO_GENERATE: &str = "/etc/locale.gen";

functions! {
    /// Returns the locales that are ready for use.
    Volatile "locale.list_avail" fn list_avail(cx) -> Vec<String> {
        available(cx)
    }

    /// Returns whether a locale is ready for use.
    Volatile "locale.avail" fn avail(cx, locale: String) -> bool {
        is_available(cx, &locale)
    }

    /// Returns the system's locale.
    Volatile "locale.get_locale" fn get_locale(cx) -> String {
        current(cx)
    }

    /// Sets the system's locale.
    Durable "locale.set_locale" fn set_locale(cx, locale: String) -> bool {
        choose(cx, &locale).map(|()| true)
    }

    /// Generates a locale.
    #[lacks = "verbose"]
    #[ignores = "*"]
    Durable "locale.gen_locale" fn gen_locale(cx, locale: String) -> bool {
        generate(cx, &locale).map(|()| true)
    }
}

states! {
    /// Generates a locale, named as `en_US.UTF-8` or with its character set as `en_US.UTF-8 UTF-8`.
    "locale.present" fn present(step, name: String) {
        if is_available(step, &name)? {
            return Ok(Report::unchanged(format!("Locale {name} is already present")));
        }
        if step.test {
            return Ok(Report::pending(format!("Locale {name} needs to be generated"), Map::new()));
        }
        generate(step, &name)?;
        Ok(Report::changed(format!("Generated locale {name}"), map! { "locale" => name }))
    }

    /// Sets the system's locale.
    "locale.system" fn system(step, name: String) {
        if current(step)? == name {
            return Ok(Report::unchanged(format!("System locale {name} already set")));
        }
        if step.test {
            return Ok(Report::pending(format!("System locale {name} needs to be set"), Map::new()));
        }
        choose(step, &name)?;
        Ok(Report::changed(format!("Set system locale {name}"), map! { "locale" => name }))
    }
}

/// The C library takes `UTF-8` and `utf8` as one.
fn normal(locale: &str) -> String {
    locale.split_whitespace().next().unwrap_or_default().to_lowercase().replace('-', "")
}

fn available(cx: &Cx) -> Result<Vec<String>> {
    Ok(machine::lines(&Tool::new(cx, "locale").arg("-a").recall(cx)?))
}

fn is_available(cx: &Cx, locale: &str) -> Result<bool> {
    Ok(available(cx)?.iter().any(|it| normal(it) == normal(locale)))
}

fn generate(cx: &Cx, locale: &str) -> Result<()> {
    let supported = machine::read_lines(&machine::path(cx, SUPPORTED))?;
    let Some(entry) = supported.iter().find(|it| normal(it) == normal(locale)) else {
        fail!(
            "{locale:?} is not in {SUPPORTED}; check its spelling, and that the package locales \
             is installed"
        );
    };
    let path = machine::path(cx, TO_GENERATE);
    let mut lines = machine::read_lines(&path)?;
    machine::set_line(
        &mut lines,
        &|it| it.trim_start_matches('#').trim() == entry,
        Some(entry.clone()),
    );
    machine::write_lines(&path, &lines)?;
    // Without the option, every locale is made again, which takes a small board minutes.
    Tool::new(cx, "locale-gen").arg("--keep-existing").run()?;
    if !is_available(cx, locale)? {
        fail!("Failed to generate locale {locale}");
    }
    Ok(())
}

/// Debian's file, or else systemd's.
fn settings(cx: &Cx) -> PathBuf {
    let is_debian = machine::has(cx, "/etc/debian_version");
    machine::path(cx, if is_debian { "/etc/default/locale" } else { "/etc/locale.conf" })
}

fn language(line: &str) -> Option<&str> {
    Some(line.trim().strip_prefix("LANG=")?.trim_matches(['"', '\'']))
}

fn current(cx: &Cx) -> Result<String> {
    Ok(machine::read(&settings(cx))?.lines().rev().find_map(language).unwrap_or_default().into())
}

fn choose(cx: &Cx, locale: &str) -> Result<()> {
    // Shells read this file.
    check::word_without("locale", locale, "\"'`$\\;&|<>()#")?;
    let mut lines = machine::read_lines(&settings(cx))?;
    machine::set_line(&mut lines, &|it| language(it).is_some(), Some(format!("LANG={locale}")));
    machine::write_lines(&settings(cx), &lines)
}
