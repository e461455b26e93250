//! Apache's modules, sites and configuration on Debian, through `a2enmod` and its kin.

use pinch_runtime::{Report, Result, Step, fail, states};
use pinch_system::tool::{self, Tool};
use pinch_system::{check, machine};
use pinch_value::map;

states! {
    /// Enables an Apache module.
    "apache_module.enabled" fn module_enabled(step, name: String) {
        converge(step, "mod", &name, true)
    }

    /// Disables an Apache module.
    "apache_module.disabled" fn module_disabled(step, name: String) {
        converge(step, "mod", &name, false)
    }

    /// Enables an Apache site.
    "apache_site.enabled" fn site_enabled(step, name: String) {
        converge(step, "site", &name, true)
    }

    /// Disables an Apache site.
    "apache_site.disabled" fn site_disabled(step, name: String) {
        converge(step, "site", &name, false)
    }

    /// Enables an Apache piece of configuration.
    "apache_conf.enabled" fn conf_enabled(step, name: String) {
        converge(step, "conf", &name, true)
    }

    /// Disables an Apache piece of configuration.
    "apache_conf.disabled" fn conf_disabled(step, name: String) {
        converge(step, "conf", &name, false)
    }
}

/// `kind` is as in the tools' names.
fn converge(step: &Step, kind: &str, name: &str, enable: bool) -> Result<Report> {
    check::word_without("name", name, "/*?")?;
    let (folder, extension) = match kind {
        "mod" => ("mods", ".load"),
        "site" => ("sites", ".conf"),
        _ => ("conf", ".conf"),
    };
    let bare = name.trim_end_matches(".conf").trim_end_matches(extension);
    let is_enabled = || {
        machine::path(step, &format!("/etc/apache2/{folder}-enabled/{bare}{extension}"))
            .is_symlink()
    };
    let (verb, done) = if enable { ("en", "enabled") } else { ("dis", "disabled") };
    if is_enabled() == enable {
        return Ok(Report::unchanged(format!("{name} already {done}.")));
    }
    let changes = map! { "old" => (!enable).then_some(name), "new" => enable.then_some(name) };
    if step.test {
        return Ok(Report::pending(format!("Apache {kind} {name} is set to be {done}."), changes));
    }
    let inverse = format!("a2{}{kind}", if enable { "dis" } else { "en" });
    tool::undo_by(step, &format!("Apache {kind} {bare}"), &[&inverse, "--force", bare], None)?;
    // Without the force it asks before it disables a module that it thinks essential.
    Tool::new(step, &format!("a2{verb}{kind}"))
        .flag(kind == "mod" && !enable, "--force")
        .arg(bare)
        .run()?;
    if is_enabled() != enable {
        fail!("Apache {kind} {name} could not be {done}");
    }
    Ok(Report::changed(format!("Apache {kind} {name} was {done}."), changes))
}
