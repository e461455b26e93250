//! Node.js packages, through `npm`.

use std::path::{Path, PathBuf};

use pinch_runtime::{Cx, OneOrMany, Report, Result, fail, states};
use pinch_value::{Map, Value, json, map};

use crate::check;
use crate::tool::{self, Tool};

states! {
    /// Installs `name`, or else `pkgs`, globally or in the folder `dir`. Each is `NAME`,
    /// `NAME@VERSION`, `NAME@RANGE` or whatever else npm takes; a tag or a URL is given to npm on
    /// every run. `env` holds variables for npm.
    "npm.installed" fn installed(
        step, name: String, pkgs: Option<Vec<String>> = None, dir: Option<PathBuf> = None,
        user: Option<String> = None, force_reinstall: bool = false,
        registry: Option<String> = None, env: OneOrMany<Map> = OneOrMany::default(),
    ) {
        let npm = Npm { cx: step, dir: dir.as_deref(), user: user.as_deref(), env: &env.0 };
        let mut wanted = Vec::new();
        for spec in pkgs.unwrap_or_else(|| vec![name]) {
            if force_reinstall || !npm.has(&spec)? {
                wanted.push(spec);
            }
        }
        let names = wanted.join(", ");
        if wanted.is_empty() {
            return Ok(Report::unchanged("All packages are already installed"));
        } else if step.test {
            let changes = map! { "old" => Value::List(Vec::new()), "new" => wanted };
            return Ok(Report::pending(format!("{names} would be installed"), changes));
        }
        let before = npm.list(None)?;
        let mut install = npm.tool("install");
        if let Some(registry) = &registry {
            // Its address may hold a password, which `ps` would show on a command line.
            install.env("npm_config_registry", registry);
        }
        install.arg("--").strings(&wanted).run()?;
        if !force_reinstall && npm.list(None)? == before {
            return Ok(Report::unchanged("All packages are already installed"));
        }
        let changes = map! { "old" => Value::List(Vec::new()), "new" => wanted };
        Ok(Report::changed(format!("{names} installed"), changes))
    }

    /// Removes a package, globally or from the folder `dir`.
    "npm.removed" fn removed(step, name: String, dir: Option<PathBuf> = None, user: Option<String> = None) {
        let npm = Npm { cx: step, dir: dir.as_deref(), user: user.as_deref(), env: &[] };
        if !npm.has(&name)? {
            return Ok(Report::unchanged(format!("Package '{name}' is not installed")));
        }
        let changes = map! { &name => "Removed" };
        if step.test {
            return Ok(Report::pending(format!("Package '{name}' would be removed"), changes));
        }
        npm.tool("uninstall").args(&["--", &name]).run()?;
        Ok(Report::changed(format!("Package '{name}' was removed"), changes))
    }
}

struct Npm<'a> {
    cx: &'a Cx,
    dir: Option<&'a Path>,
    user: Option<&'a str>,
    env: &'a [Map],
}

impl Npm<'_> {
    fn tool(&self, command: &str) -> Tool {
        let mut tool = Tool::new(self.cx, "npm");
        tool.user(self.user).args(&[command, "--no-update-notifier"]);
        match self.dir {
            // Without the prefix, npm would climb to a folder that has a package.json.
            Some(dir) => tool.cwd(dir).arg("--prefix").path(dir),
            None => tool.arg("--global"),
        };
        for (name, value) in self.env.iter().flatten() {
            tool.env(&name.to_string(), &value.to_string());
        }
        tool
    }

    /// The installed packages, or those of them that satisfy `spec`.
    fn list(&self, spec: Option<&str>) -> Result<Map> {
        // It exits 1 where nothing matches, so only its output tells a failure.
        let done = self.tool("ls").args(&["--json", "--depth=0"]).option("--", spec).output()?;
        let Ok(Value::Map(mut tree)) = json::parse(&done.stdout) else {
            fail!("npm ls failed: {}", done.stderr.trim());
        };
        let mut found = tree.remove("dependencies").and_then(Value::into_map).unwrap_or_default();
        // One that package.json names and that is missing has no version.
        found.retain(|_, package| package.get("version").is_some());
        Ok(found)
    }

    /// An earlier state may be yet to install npm, or to make the folder.
    fn has(&self, spec: &str) -> Result<bool> {
        check::line("a package", spec)?;
        let can_ask = tool::exists(self.cx, "npm") && self.dir.is_none_or(Path::is_dir);
        let version = spec.trim_start_matches('@').split_once('@').map(|it| it.1);
        let is_tag = version.is_some_and(|it| it.starts_with(char::is_alphabetic) && it != "x");
        let is_named = !is_tag && !spec.contains(':') && !spec.starts_with(['/', '.']);
        Ok(can_ask && is_named && !self.list(Some(spec))?.is_empty())
    }
}
