//! Python's virtual environments.

use std::path::Path;

use pinch_runtime::{Args, Extra, OneOrMany, Report, Step, fail, states};
use pinch_system::tool::{self, Tool};
use pinch_system::{check, links};
use pinch_value::{Map, Value, map};

/// Arguments that `pip.installed` has too, there without any `pip_` in front.
const FOR_PIP: &str = "requirements pip_pkgs cwd index_url extra_index_url pre_releases no_deps \
    pip_exists_action pip_ignore_installed proxy env_vars pip_upgrade pip_no_cache_dir \
    pip_cache_dir no_binary find_links no_index trusted_host cert extra_args";

states! {
    /// Keeps a virtual environment in the folder `name`, with `requirements` and `pip_pkgs` in it.
    ///
    /// `venv_bin` makes it: by default `virtualenv` if that is installed, and else the `venv` module
    /// of `python`. With `clear` it is made anew in every run. These go to `pip.installed`: `cwd`,
    /// `index_url`, `extra_index_url`, `find_links`, `no_index`, `trusted_host`, `cert`, `proxy`,
    /// `pre_releases`, `no_deps`, `no_binary`, `env_vars`, `extra_args`, `pip_upgrade`,
    /// `pip_exists_action`, `pip_ignore_installed`, `pip_no_cache_dir` and `pip_cache_dir`.
    #[lacks = "use_wheel no_use_wheel pip_download pip_download_cache process_dependency_links pip \
        symlinks upgrade editable target log install_options global_options force_reinstall group"]
    #[ignores = "distribute use_vt"]
    "virtualenv.managed" fn managed(
        step, name: String, venv_bin: Option<String> = None, system_site_packages: bool = false,
        clear: bool = false, python: Option<String> = None,
        extra_search_dir: OneOrMany<String> = OneOrMany::default(), never_download: bool = false,
        prompt: Option<String> = None, user: Option<String> = None, kwargs: Extra,
    ) {
        let folder = Path::new(check::absolute("name", &name)?);
        if user.as_deref().is_none_or(|user| user == "root") {
            links::check(&folder.join("bin"))?;
        }
        let (mut for_pip, ignored) = sort_arguments(kwargs.0);
        let installs = ["requirements", "pkgs"].iter().any(|it| for_pip.get(it).is_some_and(Value::truthy));
        // One that a power cut left without pip is finished.
        let exists = folder.join(if installs { "bin/pip" } else { "bin/python" }).exists();
        let mut report = if exists && !clear {
            Report::unchanged("virtualenv exists")
        } else if step.test {
            let verb = if exists { "cleared" } else { "created" };
            Report::pending(format!("Virtualenv {name} is set to be {verb}"), Map::new())
        } else {
            let (mut tool, is_venv) = maker(step, venv_bin, python);
            if is_venv && !extra_search_dir.0.is_empty() {
                fail!("extra_search_dir needs the program virtualenv");
            }
            for folder in &extra_search_dir.0 {
                tool.args(&["--extra-search-dir", folder]);
            }
            tool.flag(never_download && !is_venv, "--never-download").flag(clear, "--clear");
            tool.flag(system_site_packages, "--system-site-packages").option("--prompt", prompt.as_deref());
            tool.user(user.as_deref()).arg(&name).run()?;
            let version = Tool::new(step, &format!("{name}/bin/python")).user(user.as_deref()).arg("-V").run()?;
            let comment = if exists { "Cleared existing virtualenv" } else { "Created new virtualenv" };
            Report::changed(comment, map! { "new" => version.trim() })
        };
        if installs && report.result.is_some() {
            for_pip.extend(map! { "name" => &name, "bin_env" => &name, "user" => user });
            install(step, for_pip, &mut report);
        }
        for key in ignored {
            report.warn(format!("virtualenv.managed ignores the argument '{key}'"));
        }
        Ok(report)
    }

    /// Another name for `virtualenv.managed`.
    "virtualenv.manage" fn manage(step, name: String, kwargs: Extra) {
        let mut named = kwargs.0;
        named.insert("name", name);
        step.run_state("virtualenv.managed", Args::named(named))
    }
}

/// Those for `pip.installed`, and the names of the others.
fn sort_arguments(given: Map) -> (Map, Vec<String>) {
    let (mut for_pip, mut ignored) = (Map::new(), Vec::new());
    for (key, value) in given {
        let key = key.to_string();
        match value {
            _ if !FOR_PIP.split_whitespace().any(|it| it == key) => ignored.push(key),
            Value::Str(names) if key == "pip_pkgs" => {
                for_pip.set("pkgs", pinch_system::machine::items(&names))
            }
            value => for_pip.set(key.trim_start_matches("pip_"), value),
        }
    }
    (for_pip, ignored)
}

/// The program that makes an environment, and whether that is Python's own `venv`.
fn maker(step: &Step, venv_bin: Option<String>, python: Option<String>) -> (Tool, bool) {
    let usual = if tool::exists(step, "virtualenv") { "virtualenv" } else { "venv" };
    let program = match venv_bin.as_deref().unwrap_or(usual) {
        "venv" => python.as_deref().unwrap_or("python3"),
        other => other,
    };
    let bare = program.rsplit('/').next().unwrap_or(program);
    let mut tool = Tool::new(step, program);
    if bare.contains("virtualenv") {
        tool.option("--python", python.as_deref());
        return (tool, false);
    }
    tool.flag(!bare.contains("venv"), "-mvenv");
    (tool, true)
}

fn install(step: &Step, arguments: Map, report: &mut Report) {
    let pip = step.run_state("pip.installed", Args::named(arguments));
    let pip = pip.unwrap_or_else(|error| Report::failed(error.into_message()));
    if pip.result != Some(true) || !pip.changes.is_empty() {
        report.result = pip.result;
        report.comment = format!("{}\n{}", report.comment, pip.comment);
    }
    let new: Vec<_> =
        pip.changes.keys().map(Value::to_string).filter(|it| it.contains("==")).collect();
    if !new.is_empty() {
        report.changes.insert("packages", map! { "new" => new });
    }
}
