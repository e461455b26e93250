//! Ruby's gems, through `gem`.

use pinch_runtime::{Cx, Report, Result, fail, states};
use pinch_value::map;

use crate::check;
use crate::tool::{self, Tool};

states! {
    /// Installs a gem. `version` may be a requirement such as `>= 2.1`. For the gems of RVM or
    /// rbenv, name that Ruby's own program in `gem_bin`.
    #[lacks = "ruby"]
    "gem.installed" fn installed(
        step, name: String, gem_bin: String = "gem".into(), user: Option<String> = None,
        version: Option<String> = None, rdoc: bool = false, ri: bool = false,
        pre_releases: bool = false, proxy: Option<String> = None, source: Option<String> = None,
    ) {
        let gem = Gem { cx: step, program: &gem_bin, user: user.as_deref(), name: check::word("name", &name)? };
        if gem.is_installed(version.as_deref())? {
            return Ok(Report::unchanged("Gem is already installed."));
        }
        let changes = map! { &name => "Installed" };
        if step.test {
            return Ok(Report::pending(format!("The gem {name} would have been installed"), changes));
        }
        let documents = match (rdoc, ri) {
            (true, true) => "--document=rdoc,ri",
            (true, false) => "--document=rdoc",
            (false, true) => "--document=ri",
            (false, false) => "--no-document",
        };
        let mut install = gem.tool("install");
        install.arg(documents).flag(pre_releases, "--prerelease").option("--version", version.as_deref());
        match proxy.as_deref() {
            // `ps` would show its password on a command line.
            Some(proxy) if proxy.contains('@') => install.env("http_proxy", proxy).env("https_proxy", proxy),
            plain => install.option("--http-proxy", plain),
        };
        install.option("--source", source.as_deref()).run()?;
        Ok(Report::changed("Gem was successfully installed", changes))
    }

    /// Removes every version of a gem, and its programs.
    #[lacks = "ruby"]
    "gem.removed" fn removed(step, name: String, user: Option<String> = None, gem_bin: String = "gem".into()) {
        let gem = Gem { cx: step, program: &gem_bin, user: user.as_deref(), name: check::word("name", &name)? };
        if !gem.is_installed(None)? {
            return Ok(Report::unchanged("Gem is not installed."));
        }
        let changes = map! { &name => "Removed" };
        if step.test {
            return Ok(Report::pending(format!("The gem {name} would have been removed"), changes));
        }
        let said = gem.tool("uninstall").args(&["--all", "--executables"]).run()?;
        // It exits 0 for one that came with Ruby or from the system's packages, and leaves it.
        if gem.is_installed(None)? {
            fail!("The gem {name} is still installed: {}", said.trim());
        }
        Ok(Report::changed("Gem was successfully removed.", changes))
    }
}

struct Gem<'a> {
    cx: &'a Cx,
    program: &'a str,
    user: Option<&'a str>,
    name: &'a str,
}

impl Gem<'_> {
    fn tool(&self, command: &str) -> Tool {
        let mut tool = Tool::new(self.cx, self.program);
        tool.user(self.user).args(&[command, self.name]);
        tool
    }

    /// An earlier state may be yet to install Ruby.
    fn is_installed(&self, version: Option<&str>) -> Result<bool> {
        if !tool::exists(self.cx, self.program) {
            return Ok(false);
        }
        let done = self
            .tool("list")
            .args(&["--installed", "--exact"])
            .option("--version", version)
            .output()?;
        match done.stdout.trim() {
            "true" => Ok(true),
            "false" => Ok(false),
            _ => fail!("gem list failed: {}", done.stderr.trim()),
        }
    }
}
