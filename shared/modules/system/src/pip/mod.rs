//! The `pip` functions and states.

mod requirement;

use std::path::{Path, PathBuf};

use pinch_runtime::files::without_credentials;
use pinch_runtime::{Cx, OneOrMany, Report, Result, Step, fail, functions, states};
use pinch_value::{Map, Value, map};

use self::requirement::{Requirement, normal};
use crate::tool::{self, Tool};
use crate::{check, machine, source};

functions! {
    /// Returns the installed Python packages whose names start with `prefix`, and their versions.
    /// `bin_env` is a virtual environment or a `pip` program.
    #[lacks = "cwd env_vars env"]
    #[ignores = "*"]
    Volatile "pip.list" fn list(
        cx, prefix: String = String::new(), bin_env: Option<String> = None,
        user: Option<String> = None,
    ) -> Map {
        let mut all = Pip { bin_env, user, ..Pip::new(cx) }.list()?;
        all.retain(|name, _| normal(&name.to_string()).starts_with(&normal(&prefix)));
        Ok(all)
    }

    /// Returns the installed Python packages as requirements.
    #[lacks = "cwd env_vars env"]
    #[ignores = "use_vt *"]
    Volatile "pip.freeze" fn freeze(
        cx, bin_env: Option<String> = None, user: Option<String> = None,
    ) -> Vec<String> {
        Ok(machine::lines(
            &Pip { bin_env, user, ..Pip::new(cx) }.tool("freeze").arg("--all").run()?,
        ))
    }

    /// Returns pip's own version.
    #[lacks = "cwd user"]
    Volatile "pip.version" fn version(cx, bin_env: Option<String> = None) -> Option<String> {
        Ok(Pip { bin_env, ..Pip::new(cx) }
            .tool("--version")
            .run()?
            .split(' ')
            .nth(1)
            .map(Into::into))
    }

    /// Installs `pkgs` or the file `requirements`, and returns pip's output.
    #[lacks = "use_wheel no_use_wheel log proxy timeout editable find_links extra_index_url \
        no_index mirrors build target download download_cache source force_reinstall \
        ignore_installed exists_action no_install no_download global_options install_options \
        pre_releases cert allow_all_external allow_external allow_unverified \
        process_dependency_links env_vars trusted_host no_cache_dir cache_dir no_binary \
        disable_version_check"]
    #[ignores = "use_vt"]
    Durable "pip.install" fn install(
        cx, pkgs: OneOrMany<String> = OneOrMany::default(), requirements: Option<String> = None,
        bin_env: Option<String> = None, upgrade: bool = false, index_url: Option<String> = None,
        no_deps: bool = false, user: Option<String> = None, cwd: Option<PathBuf> = None,
        extra_args: OneOrMany<Value> = OneOrMany::default(), saltenv: String = "base".into(),
    ) -> Map {
        let mut pip = Pip { bin_env, user, cwd, ..Pip::new(cx) };
        pip.set("INDEX_URL", index_url.as_slice());
        let extra_args = pip.take_secrets(flatten(&extra_args.0))?;
        let mut tool = pip.tool("install");
        tool.flag(upgrade, "--upgrade").flag(no_deps, "--no-deps").strings(&extra_args);
        pip.name_wanted(&mut tool, &parse(&pkgs.0)?, requirements.as_deref(), &saltenv)?;
        Ok(map! { "retcode" => 0, "stdout" => tool.run()? })
    }

    /// Removes Python packages, and returns pip's output.
    #[lacks = "requirements log proxy timeout cwd saltenv=base"]
    #[ignores = "use_vt"]
    Durable "pip.uninstall" fn uninstall(
        cx, pkgs: OneOrMany<String>, bin_env: Option<String> = None, user: Option<String> = None,
        extra_args: OneOrMany<Value> = OneOrMany::default(),
    ) -> Map {
        let mut tool = Pip { bin_env, user, ..Pip::new(cx) }.tool("uninstall");
        tool.arg("--yes").strings(&flatten(&extra_args.0));
        Ok(map! { "retcode" => 0, "stdout" => name_all(&mut tool, &parse(&pkgs.0)?).run()? })
    }
}

states! {
    /// Installs the requirement `name`, or `pkgs`, or the file `requirements`, or `editable`.
    /// `bin_env` is a virtual environment or a `pip` program. The other arguments are pip's
    /// options. `install_options` needs a pip older than 23.1.
    #[lacks = "use_wheel no_use_wheel mirrors build download download_cache source no_install \
        no_download global_options allow_all_external allow_external \
        allow_unverified process_dependency_links"]
    #[ignores = "repo use_vt *"]
    "pip.installed" fn installed(
        step, name: String, pkgs: Option<Vec<Value>> = None, requirements: Option<String> = None,
        editable: Option<String> = None, bin_env: Option<String> = None,
        pip_bin: Option<String> = None, user: Option<String> = None, cwd: Option<PathBuf> = None,
        env_vars: Map = Map::new(), upgrade: bool = false, force_reinstall: bool = false,
        ignore_installed: bool = false, no_deps: bool = false, no_index: bool = false,
        pre_releases: bool = false, no_cache_dir: bool = false, index_url: Option<String> = None,
        extra_index_url: OneOrMany<String> = OneOrMany::default(),
        find_links: OneOrMany<String> = OneOrMany::default(),
        trusted_host: OneOrMany<String> = OneOrMany::default(),
        no_binary: OneOrMany<String> = OneOrMany::default(), proxy: Option<String> = None,
        timeout: Option<String> = None, cert: Option<String> = None, target: Option<String> = None,
        cache_dir: Option<String> = None, exists_action: Option<String> = None,
        log: Option<String> = None, extra_args: OneOrMany<Value> = OneOrMany::default(),
        install_options: OneOrMany<String> = OneOrMany::default(),
    ) {
        let mut pip = Pip {
            cx: step.cx,
            bin_env: bin_env.or(pip_bin),
            user,
            cwd,
            variables: env_vars,
            target,
            input: String::new(),
        };
        for (option, values) in [
            ("INDEX_URL", index_url.as_slice()),
            ("EXTRA_INDEX_URL", &extra_index_url.0),
            ("FIND_LINKS", &find_links.0),
            ("TRUSTED_HOST", &trusted_host.0),
            ("NO_BINARY", &[no_binary.0.join(",")]),
            ("PROXY", proxy.as_slice()),
            ("TIMEOUT", timeout.as_slice()),
            ("CERT", cert.as_slice()),
            ("CACHE_DIR", cache_dir.as_slice()),
            ("EXISTS_ACTION", exists_action.as_slice()),
            ("LOG", log.as_slice()),
        ] {
            pip.set(option, values);
        }
        let extra_args = pip.take_secrets(flatten(&extra_args.0))?;
        let mut tool = pip.tool("install");
        tool.flag(upgrade, "--upgrade").flag(force_reinstall, "--force-reinstall");
        tool.flag(ignore_installed, "--ignore-installed").flag(no_deps, "--no-deps");
        tool.flag(no_index, "--no-index").flag(pre_releases, "--pre");
        tool.flag(no_cache_dir, "--no-cache-dir").option("--target", pip.target.as_deref());
        tool.strings(&extra_args);
        install_options.0.iter().fold(&mut tool, |tool, it| tool.args(&["--install-option", it]));
        let has_file = requirements.is_some();
        let wanted = match pkgs {
            Some(pkgs) => parse(
                &pkgs
                    .iter()
                    .map(|it| flatten(std::slice::from_ref(it)).concat())
                    .collect::<Vec<_>>(),
            )?,
            None if has_file || editable.is_some() => Vec::new(),
            None => parse(&[name])?,
        };
        if let Some(project) = &editable {
            // As a line of a requirements file, an address stays off the command line.
            match is_secret(check::line("editable", project)?) {
                true => pip.input += &format!("-e {project}\n"),
                false => _ = tool.args(&["--editable", project]),
            }
        }
        let plan = Plan {
            wanted,
            file: requirements,
            editable: editable.is_some(),
            upgrade,
            force_reinstall,
        };
        pip.converge(step, tool, &plan)
    }

    /// Removes a Python package.
    #[lacks = "requirements log proxy timeout"]
    #[ignores = "use_vt"]
    "pip.removed" fn removed(
        step, name: String, bin_env: Option<String> = None, user: Option<String> = None,
        cwd: Option<PathBuf> = None, extra_args: OneOrMany<Value> = OneOrMany::default(),
    ) {
        let pip = Pip { bin_env, user, cwd, ..Pip::new(step) };
        let unwanted = Requirement::parse(&name)?;
        if !pip.exists() || !is_met(&unwanted, &pip.list()?) {
            return Ok(Report::unchanged("Package is not installed."));
        }
        if step.test {
            return Ok(Report::pending(format!("Package {name} is set to be removed"), Map::new()));
        }
        pip.tool("uninstall")
            .arg("--yes")
            .strings(&flatten(&extra_args.0))
            .args(&["--", &unwanted.name])
            .run()?;
        if is_met(&unwanted, &pip.list()?) {
            fail!("Could not remove package: pip leaves alone what it did not install");
        }
        Ok(Report::changed("Package was successfully removed.", map! { name => "Removed" }))
    }
}

struct Pip<'a> {
    cx: &'a Cx,
    bin_env: Option<String>,
    user: Option<String>,
    cwd: Option<PathBuf>,
    variables: Map,
    target: Option<String>,
    /// Lines of a requirements file, for its standard input.
    input: String,
}

/// What `pip.installed` is to install.
struct Plan {
    wanted: Vec<Requirement>,
    file: Option<String>,
    editable: bool,
    upgrade: bool,
    force_reinstall: bool,
}

impl<'a> Pip<'a> {
    fn new(cx: &'a Cx) -> Self {
        Self {
            cx,
            bin_env: None,
            user: None,
            cwd: None,
            variables: Map::new(),
            target: None,
            input: String::new(),
        }
    }

    /// Options go by the environment, since an address may hold a password.
    fn set(&mut self, option: &str, values: &[String]) {
        let value = values.join(" ");
        if !value.is_empty() {
            self.variables.insert(format!("PIP_{option}"), value);
        }
    }

    /// Gives these options without those whose address has a login, which pip gets in other ways.
    fn take_secrets(&mut self, words: Vec<String>) -> Result<Vec<String>> {
        let mut kept: Vec<String> = Vec::new();
        for word in words {
            let (option, value) = match word.split_once('=') {
                Some(joined) if word.starts_with("--") => joined,
                _ if word.starts_with('-') => word.split_at_checked(2).unwrap_or_default(),
                _ => (kept.last().map_or("", String::as_str), &*word),
            };
            match option {
                // In a requirements file, an index would do away with the extra ones.
                "-i" | "--index-url" if is_secret(value) => self.set("INDEX_URL", &[value.into()]),
                "--proxy" if value.contains('@') => self.set("PROXY", &[value.into()]),
                "--extra-index-url" | "-f" | "--find-links" | "-e" | "--editable" | "-r"
                | "--requirement" | "-c" | "--constraint"
                    if is_secret(value) =>
                {
                    self.input += &format!("{option} {}\n", check::line("extra_args", value)?);
                }
                _ => {
                    kept.push(word);
                    continue;
                }
            }
            kept.pop_if(|_| !word.starts_with('-'));
        }
        Ok(kept)
    }

    fn program(&self) -> String {
        match &self.bin_env {
            Some(folder) if Path::new(folder).is_dir() => format!("{folder}/bin/pip"),
            Some(program) => program.clone(),
            None => if tool::exists(self.cx, "pip3") { "pip3" } else { "pip" }.into(),
        }
    }

    fn exists(&self) -> bool {
        tool::exists(self.cx, &self.program())
    }

    fn tool(&self, command: &str) -> Tool {
        let program = self.program();
        let is_python = program.rsplit('/').next().is_some_and(|it| it.starts_with("python"));
        let mut tool = Tool::new(self.cx, &program);
        tool.flag(is_python, "-mpip").arg(command).user(self.user.as_deref());
        tool.env("PIP_DISABLE_PIP_VERSION_CHECK", "1").env("PIP_NO_INPUT", "1");
        for (name, value) in &self.variables {
            tool.env(&name.to_string(), &value.to_string());
        }
        if let Some(cwd) = &self.cwd {
            tool.cwd(cwd);
        }
        tool
    }

    fn list(&self) -> Result<Map> {
        let text = self
            .tool("list")
            .arg("--format=freeze")
            .option("--path", self.target.as_deref())
            .recall(self.cx)?;
        Ok(text.lines().filter_map(|line| line.split_once("==")).collect())
    }

    /// Ends the command line. A file from the master goes by standard input, which another user
    /// can read too, and so does an address with a password, which `ps` would show.
    fn name_wanted(
        &self,
        tool: &mut Tool,
        wanted: &[Requirement],
        file: Option<&str>,
        saltenv: &str,
    ) -> Result<()> {
        let mut input = self.input.clone();
        match file {
            Some(url) if url.starts_with("salt://") => {
                input += &source::text(self.cx, url, saltenv)?
            }
            Some(url) if is_secret(url) => {
                input += &format!("-r {}", check::word("requirements", url)?)
            }
            other => drop(tool.option("-r", other)),
        }
        for requirement in wanted.iter().filter(|it| is_secret(&it.text)) {
            input = format!("{input}\n{}", requirement.text);
        }
        if !input.is_empty() {
            tool.args(&["-r", "/dev/stdin"]).stdin(input.as_bytes());
        }
        wanted
            .iter()
            .filter(|it| !is_secret(&it.text))
            .fold(tool.arg("--"), |tool, it| tool.arg(&it.text));
        Ok(())
    }

    fn converge(&self, step: &Step, mut tool: Tool, plan: &Plan) -> Result<Report> {
        let before = if step.test && !self.exists() { Map::new() } else { self.list()? };
        let missing: Vec<_> =
            plan.wanted.iter().filter(|it| plan.force_reinstall || !is_met(it, &before)).collect();
        let only_pip_knows = plan.file.is_some() || plan.editable || plan.upgrade;
        if missing.is_empty() && !only_pip_knows {
            return Ok(Report::unchanged("All specified packages are already installed"));
        }
        tool.flag(step.test, "--dry-run");
        self.name_wanted(&mut tool, &plan.wanted, plan.file.as_deref(), step.saltenv)?;
        if step.test {
            // Before version 22.2 pip has no dry run; then anything may change.
            let dry_run = missing.is_empty().then(|| tool.run());
            if dry_run.is_some_and(|it| it.is_ok_and(|text| !text.contains("Would install"))) {
                return Ok(Report::unchanged("Requirements were already installed."));
            }
            let line = |it: &&Requirement| {
                format!("Python package {} is set to be installed", without_credentials(&it.text))
            };
            let lines: Vec<_> = missing.iter().map(line).collect();
            let comment = if lines.is_empty() {
                "Requirements will be processed.".into()
            } else {
                lines.join("\n")
            };
            return Ok(Report::pending(comment, Map::new()));
        }
        tool.run()?;
        let mut changes = Map::new();
        for (name, version) in self.list()? {
            let is_forced = plan.force_reinstall
                && missing.iter().any(|it| it.name == normal(&name.to_string()));
            if is_forced || before.get_key(&name) != Some(&version) {
                changes.insert(format!("{name}=={version}"), "Installed");
            }
        }
        if changes.is_empty() {
            return Ok(Report::unchanged("Requirements were already installed."));
        }
        changes.extend(plan.file.as_ref().map(|_| ("requirements", true)));
        changes.extend(plan.editable.then_some(("editable", true)));
        Ok(Report::changed("All packages were successfully installed", changes))
    }
}

fn is_secret(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|it| it.1.split('/').next().is_some_and(|host| host.contains('@')))
}

fn parse(texts: &[String]) -> Result<Vec<Requirement>> {
    texts.iter().map(|text| Requirement::parse(text)).collect()
}

fn name_all<'t>(tool: &'t mut Tool, requirements: &[Requirement]) -> &'t mut Tool {
    requirements.iter().fold(tool.arg("--"), |tool, it| tool.arg(&it.text))
}

fn is_met(requirement: &Requirement, installed: &Map) -> bool {
    let meets = |(name, version): (&Value, &Value)| {
        normal(&name.to_string()) == requirement.name && requirement.accepts(&version.to_string())
    };
    installed.iter().any(meets)
}

/// Words from a list whose items are words or `{option: value}`.
fn flatten(items: &[Value]) -> Vec<String> {
    let words = |item: &Value| match item.as_map() {
        Some(map) => {
            map.iter().flat_map(|(key, value)| [key.to_string(), value.to_string()]).collect()
        }
        None => vec![item.to_string()],
    };
    items.iter().flat_map(words).collect()
}
