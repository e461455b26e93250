//! Kernel modules: loading them now, and at each boot.

use std::path::PathBuf;

use pinch_runtime::{Cx, Report, Result, Step, functions, states};
use pinch_value::{Map, map};

use crate::tool::Tool;
use crate::{check, machine};

functions! {
    /// Returns the loaded modules, with their sizes and users.
    Volatile "kmod.lsmod" fn lsmod(cx) -> Vec<Map> {
        let describe = |line: &String| {
            let [module, size, count, users, ..] = &machine::words(line)[..] else { return None };
            let users = machine::items(users.trim_matches('-'));
            Some(map! { "module" => module, "size" => size, "depcount" => count, "deps" => users })
        };
        Ok(machine::read_lines(&machine::path(cx, "/proc/modules"))?
            .iter()
            .filter_map(describe)
            .collect())
    }

    /// Returns the names of the loaded modules, or of those that are loaded at boot.
    Volatile "kmod.mod_list" fn mod_list(cx, only_persist: bool = false) -> Vec<String> {
        first_words(if only_persist { boot_list(cx) } else { machine::path(cx, "/proc/modules") })
    }

    /// Returns whether a module is loaded.
    Volatile "kmod.is_loaded" fn is_loaded(cx, r#mod: String) -> bool {
        Ok(loaded(cx)?.contains(&normal(&r#mod)))
    }

    /// Returns whether a module can be loaded.
    Volatile "kmod.check_available" fn check_available(cx, r#mod: String) -> bool {
        Ok(modprobe(cx, &["--dry-run"], &r#mod)?.answer()?.is_some())
    }

    /// Loads a module, and returns those that were loaded with it.
    Durable "kmod.load" fn load(cx, r#mod: String, persist: bool = false) -> Vec<String> {
        let before = loaded(cx)?;
        Goal { load: true, persist, comment: false }.reach(cx, &r#mod)?;
        Ok(loaded(cx)?.into_iter().filter(|it| !before.contains(it)).collect())
    }

    /// Unloads a module, and returns those that went with it.
    Durable "kmod.remove" fn remove(
        cx, r#mod: String, persist: bool = false, comment: bool = true,
    ) -> Vec<String> {
        let before = loaded(cx)?;
        Goal { load: false, persist, comment }.reach(cx, &r#mod)?;
        let after = loaded(cx)?;
        Ok(before.into_iter().filter(|it| !after.contains(it)).collect())
    }
}

states! {
    /// Loads `name` or `mods`; with `persist`, at each boot too.
    "kmod.present" fn present(
        step, name: String, persist: bool = false, mods: Option<Vec<String>> = None,
    ) {
        Goal { load: true, persist, comment: false }
            .converge(step, mods.unwrap_or_else(|| vec![name]))
    }

    /// Unloads `name` or `mods`; with `persist`, comments them out of the boot list, or without
    /// `comment` removes them from it.
    "kmod.absent" fn absent(
        step, name: String, persist: bool = false, comment: bool = true,
        mods: Option<Vec<String>> = None,
    ) {
        Goal { load: false, persist, comment }.converge(step, mods.unwrap_or_else(|| vec![name]))
    }
}

/// The kernel takes `-` and `_` as one.
fn normal(module: &str) -> String {
    module.replace('-', "_")
}

fn first_word(line: &str) -> Option<String> {
    line.split_whitespace().next().filter(|it| !it.starts_with(['#', ';'])).map(normal)
}

fn first_words(file: PathBuf) -> Result<Vec<String>> {
    Ok(machine::sorted(machine::read(&file)?.lines().filter_map(first_word).collect()))
}

fn loaded(cx: &Cx) -> Result<Vec<String>> {
    first_words(machine::path(cx, "/proc/modules"))
}

fn is_built_in(cx: &Cx, module: &str) -> Result<bool> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let list =
        machine::read(&machine::path(cx, &format!("/lib/modules/{release}/modules.builtin")))?;
    Ok(normal(&list).contains(&format!("/{}.ko\n", normal(module))))
}

fn boot_list(cx: &Cx) -> PathBuf {
    let systemd = machine::runs_systemd(cx);
    machine::path(
        cx,
        if systemd { "/etc/modules-load.d/salt_managed.conf" } else { "/etc/modules" },
    )
}

fn modprobe(cx: &Cx, options: &[&str], module: &str) -> Result<Tool> {
    let mut tool = Tool::new(cx, "modprobe");
    tool.args(options).args(&["--", check::word_without("module", module, "/#;")?]);
    Ok(tool)
}

struct Goal {
    load: bool,
    persist: bool,
    comment: bool,
}

impl Goal {
    fn holds_now(&self, cx: &Cx, module: &str) -> Result<bool> {
        let is_loaded = loaded(cx)?.contains(&normal(module));
        Ok(is_loaded == self.load || self.load && is_built_in(cx, module)?)
    }

    fn holds_at_boot(&self, cx: &Cx, module: &str) -> Result<bool> {
        Ok(!self.persist || first_words(boot_list(cx))?.contains(&normal(module)) == self.load)
    }

    fn reach(&self, cx: &Cx, module: &str) -> Result<()> {
        let tool = modprobe(cx, if self.load { &[] } else { &["-r"] }, module)?;
        if !self.holds_now(cx, module)? {
            tool.run()?;
        }
        if self.holds_at_boot(cx, module)? {
            return Ok(());
        }
        let mut lines = machine::read_lines(&boot_list(cx))?;
        let line = if self.load {
            Some(module.into())
        } else {
            self.comment.then(|| format!("#{module}"))
        };
        let names_it = |line: &str| {
            first_word(line.strip_prefix('#').unwrap_or(line)) == Some(normal(module))
                && !line.starts_with("# ")
        };
        machine::set_line(&mut lines, &names_it, line);
        machine::write_lines(&boot_list(cx), &lines)
    }

    fn converge(&self, step: &Step, modules: Vec<String>) -> Result<Report> {
        let (done, state) = if self.load { ("loaded", "present") } else { ("removed", "removed") };
        let (mut report, mut lines) = (Report::unchanged(""), Vec::new());
        for module in &modules {
            lines.push(if self.holds_now(step, module)? && self.holds_at_boot(step, module)? {
                format!("Kernel module {module} is already {state}")
            } else if step.test {
                report.result = None;
                format!("Kernel module {module} is set to be {done}")
            } else if let Err(error) = self.reach(step, module) {
                report.result = Some(false);
                format!("Kernel module {module} could not be {done}: {error}")
            } else {
                report.changes.insert(module, done);
                format!("{} kernel module {module}", if self.load { "Loaded" } else { "Removed" })
            });
        }
        Ok(Report { comment: lines.join("\n"), ..report })
    }
}
