//! The `pkg` states. A test run reads the indexes as they are, and never fetches them.

use std::time::Duration;

use pinch_runtime::{Cx, OneOrMany, Only, Report, Result, Step, args, fail, states};
use pinch_value::{Map, Value};

use super::target::{self, Target, summary};
use super::{Install, Outcome, Packages, change, hold_change};
use crate::source;
use crate::tool::Tool;

states! {
    /// Installs `name`, or `pkgs` (names, or `{name: version}`), or `sources` (`{name: file}`).
    ///
    /// A version may be exact, a glob, comparisons such as `>=1.2,<2`, or `latest`. By default the
    /// indexes are fetched once in a run, before the first installation. The native architecture is
    /// always dropped from a name, so `normalize` must be True. `skip_suggestions` skips a check
    /// that Salt does not make with these package managers either.
    ///
    /// A name may be a glob, `name/release` with apt, or a virtual package, whatever
    /// `resolve_capabilities` says. `debconf` is a file of answers. `enablerepo`, `disablerepo`,
    /// `disableexcludes` and `setopt` are for dnf.
    #[lacks = "pkg_verify downloadonly repo beacon env verify_ssl=True"]
    #[ignores = "*"]
    #[refuses = hold_without_apt]
    "pkg.installed" fn installed(
        step, name: String, version: Option<String> = None, refresh: Option<bool> = None,
        fromrepo: Option<String> = None, skip_verify: bool = false, pkgs: Option<Value> = None,
        sources: Option<Value> = None, allow_updates: bool = false,
        ignore_epoch: Option<bool> = None, reinstall: bool = false, hold: Option<bool> = None,
        update_holds: bool = false, install_recommends: bool = true, only_upgrade: bool = false,
        force_yes: bool = false, force_conf_new: bool = false,
        cache_valid_time: Duration = Duration::default(), skip_suggestions: bool = false,
        normalize: Only<true> = Only(true), resolve_capabilities: bool = false,
        debconf: Option<String> = None, enablerepo: OneOrMany<String> = OneOrMany::default(),
        disablerepo: OneOrMany<String> = OneOrMany::default(),
        disableexcludes: OneOrMany<String> = OneOrMany::default(),
        setopt: OneOrMany<String> = OneOrMany::default(),
    ) {
        let (_, _, Only(_)) = (skip_suggestions, resolve_capabilities, normalize);
        let mut targets = Target::list_or_files(&name, version, pkgs, sources)?;
        for bound in targets.iter_mut().flat_map(|target| &mut target.bounds) {
            if allow_updates && bound.operator == "==" {
                bound.operator = ">=";
            }
        }
        let how = Install {
            saltenv: step.saltenv, fromrepo: fromrepo.as_deref(), ignore_epoch, skip_verify,
            reinstall, no_recommends: !install_recommends, only_upgrade, download_only: false,
            force_yes, force_conf_new, update_holds: update_holds || hold == Some(false),
            dnf_options: dnf_options([disablerepo, enablerepo, disableexcludes, setopt]),
        };
        let packages = Packages::new(step)?;
        Installation { step, packages, how, refresh, cache_valid_time, hold, debconf }
            .converge(targets)
    }

    /// Installs the newest version of `name` or `pkgs`.
    #[lacks = "debconf downloadonly reinstall repo sources enablerepo disablerepo disableexcludes \
        setopt env"]
    #[ignores = "watch_flags *"]
    #[refuses = hold_without_apt]
    "pkg.latest" fn latest(
        step, name: String, refresh: Option<bool> = None, fromrepo: Option<String> = None,
        skip_verify: bool = false, pkgs: Option<Value> = None, hold: Option<bool> = None,
        update_holds: bool = false, install_recommends: bool = true, only_upgrade: bool = false,
        force_yes: bool = false, force_conf_new: bool = false,
        cache_valid_time: Duration = Duration::default(), resolve_capabilities: bool = false,
    ) {
        let _ = resolve_capabilities;
        let mut targets = Target::list(&name, None, pkgs)?;
        for target in &mut targets {
            *target = target.at("latest")?;
        }
        let how = Install {
            fromrepo: fromrepo.as_deref(), skip_verify, no_recommends: !install_recommends,
            only_upgrade, force_yes, force_conf_new, update_holds, ..Install::default()
        };
        let packages = Packages::indexed(step, "pkg.latest")?;
        let mut report = Installation { step, packages, how, refresh, cache_valid_time, hold, debconf: None }
            .converge(targets.clone())?;
        if report.result == Some(true) && report.changes.is_empty() {
            report.comment = match target::names(&targets).as_slice() {
                [name] => format!("Package {name} is already up-to-date"),
                names => format!("All packages are up-to-date ({}).", names.join(", ")),
            };
        }
        Ok(report)
    }

    /// Removes `name` or `pkgs`; with a version, only if that is the one installed. The native
    /// architecture is always dropped from a name, so `normalize` must be True.
    #[lacks = "env beacon setopt"]
    #[ignores = "*"]
    "pkg.removed" fn removed(
        step, name: String, version: Option<String> = None, pkgs: Option<Value> = None,
        ignore_epoch: Option<bool> = None, normalize: Only<true> = Only(true),
    ) {
        let Only(_) = normalize;
        uninstall(step, &Target::list(&name, version, pkgs)?, false, ignore_epoch)
    }

    /// As `pkg.removed`, and removes configuration files too.
    #[lacks = "env setopt"]
    #[ignores = "*"]
    "pkg.purged" fn purged(
        step, name: String, version: Option<String> = None, pkgs: Option<Value> = None,
        ignore_epoch: Option<bool> = None, normalize: Only<true> = Only(true),
    ) {
        let Only(_) = normalize;
        uninstall(step, &Target::list(&name, version, pkgs)?, true, ignore_epoch)
    }

    /// Upgrades every package, or only `pkgs`. The name is only a label.
    #[lacks = "allow_downgrades download_only downloadonly enablerepo disablerepo disableexcludes \
        setopt env"]
    #[ignores = "*"]
    "pkg.uptodate" fn uptodate(
        step, name: String, refresh: bool = false, pkgs: Option<Value> = None,
        dist_upgrade: bool = false, fromrepo: Option<String> = None, skip_verify: bool = false,
        force_yes: bool = false, force_conf_new: bool = false,
        cache_valid_time: Duration = Duration::default(),
    ) {
        let packages = Packages::indexed(step, "pkg.uptodate")?;
        packages.refresh_if(Some(refresh && !step.test), cache_valid_time)?;
        let how = Install {
            fromrepo: fromrepo.as_deref(), skip_verify, force_yes, force_conf_new,
            only_upgrade: pkgs.is_some(), ..Install::default()
        };
        let only = pkgs.map(|pkgs| packages.expand(Target::list(&name, None, Some(pkgs))?, false)).transpose()?;
        // An upgrade that was cut short is not done, and apt may not even say what is left of it.
        if only.is_none() && packages.database()?.is_interrupted() {
            if step.test {
                return Ok(Report::pending("An interrupted update will be finished", Map::new()));
            }
            let outcome = packages.upgrade(dist_upgrade, &how)?;
            return Ok(report(outcome, "updating packages", "Upgrade ran successfully".into()));
        }
        let mut upgrades = packages.upgrades(dist_upgrade || only.is_some(), how.fromrepo)?;
        if let Some(only) = &only {
            upgrades.retain(|name, _| only.iter().any(|it| name.as_str() == Some(&it.name)));
        }
        if upgrades.is_empty() {
            return Ok(Report::unchanged("System is already up-to-date"));
        }
        if step.test {
            let database = packages.database()?;
            for (name, new) in upgrades.iter_mut() {
                let old = database.version(&name.to_string()).unwrap_or_default();
                *new = change(old, &new.to_string()).into();
            }
            return Ok(Report::pending("System update will be performed", upgrades));
        }
        let outcome = match only {
            Some(only) => packages.install(&only, &how)?,
            None => packages.upgrade(dist_upgrade, &how)?,
        };
        Ok(report(outcome, "updating packages", "Upgrade ran successfully".into()))
    }

    /// Holds `name` or `pkgs`. With `replace`, releases every other package.
    #[lacks = "version"]
    #[ignores = "*"]
    #[refuses = without_apt]
    "pkg.held" fn held(step, name: String, pkgs: Option<Value> = None, replace: bool = false) {
        let packages = Packages::apt(step, "pkg.held")?;
        let names = target::names(&packages.expand(Target::list(&name, None, pkgs)?, false)?);
        let mut others = if replace { all_held(&packages)? } else { Vec::new() };
        let database = packages.database()?;
        others.retain(|other| !names.iter().any(|name| database.normal(name) == other));
        let mut report = Report::unchanged("");
        mark(step, &packages, &names, true, &mut report)?;
        mark(step, &packages, &others, false, &mut report)?;
        Ok(or_no_changes(report))
    }

    /// Releases `name` or `pkgs`, or with `all` every held package.
    #[lacks = "version"]
    #[ignores = "*"]
    #[refuses = without_apt]
    "pkg.unheld" fn unheld(step, name: String, pkgs: Option<Value> = None, all: bool = false) {
        let packages = Packages::apt(step, "pkg.unheld")?;
        let names = match all {
            true => all_held(&packages)?,
            false => target::names(&packages.expand(Target::list(&name, None, pkgs)?, false)?),
        };
        let mut report = Report::unchanged("");
        mark(step, &packages, &names, false, &mut report)?;
        Ok(or_no_changes(report))
    }
}

fn without_apt(cx: &Cx, _: &Map) -> Option<String> {
    Packages::new(cx).ok()?.need_apt("holding packages").err().map(|error| error.into_message())
}

fn hold_without_apt(cx: &Cx, given: &Map) -> Option<String> {
    given.get("hold").filter(|it| !it.is_null()).and_then(|_| without_apt(cx, given))
}

fn dnf_options(values: [OneOrMany<String>; 4]) -> Vec<String> {
    let named = ["disablerepo", "enablerepo", "disableexcludes", "setopt"].iter().zip(&values);
    named.flat_map(|(name, all)| all.0.iter().map(move |it| format!("--{name}={it}"))).collect()
}

/// One run of `pkg.installed` or `pkg.latest`.
struct Installation<'a> {
    step: &'a Step<'a>,
    packages: Packages<'a>,
    how: Install<'a>,
    refresh: Option<bool>,
    cache_valid_time: Duration,
    hold: Option<bool>,
    debconf: Option<String>,
}

impl Installation<'_> {
    fn converge(mut self, mut targets: Vec<Target>) -> Result<Report> {
        if targets.is_empty() {
            return Ok(Report::unchanged("No packages to install provided"));
        }
        targets = self.packages.expand(targets, true)?;
        if targets.iter().any(Target::is_glob) {
            self.refresh()?;
            targets = self.packages.expand(targets, true)?;
        }
        self.resolve(&mut targets)?;
        let database = self.packages.database()?;
        targets.retain(|it| !self.how.only_upgrade || database.version(&it.name).is_some());
        let missing = if self.how.reinstall { targets.clone() } else { self.missing(&targets)? };
        let mut report = if missing.is_empty() {
            Report::unchanged("All specified packages are already installed")
        } else if self.step.test {
            self.forecast(&missing)?
        } else {
            self.install(&missing)?
        };
        if let Some(hold) = self.hold.filter(|_| report.result != Some(false)) {
            mark(self.step, &self.packages, &target::names(&targets), hold, &mut report)?;
        }
        Ok(report)
    }

    fn refresh(&mut self) -> Result<()> {
        let refresh = self.refresh.replace(false);
        self.packages
            .refresh_if(if self.step.test { Some(false) } else { refresh }, self.cache_valid_time)
    }

    /// In a test run the release may be one that an earlier state would add, which apt refuses.
    fn newer(&self, names: &[String], release: Option<&str>) -> Result<Map> {
        match self.packages.newer(names, release) {
            Err(error) if self.step.test && release.is_some() => {
                self.step.warn(error.into_message());
                Ok(Map::new())
            }
            newer => newer,
        }
    }

    /// Gives a version to each target that wants the latest one or comes from a file.
    fn resolve(&mut self, targets: &mut [Target]) -> Result<()> {
        let latest: Vec<_> = targets.iter().filter(|it| it.version == "latest").cloned().collect();
        let mut newer = Map::new();
        if !latest.is_empty() {
            self.packages.need_index("the version 'latest'")?;
            self.refresh()?;
            newer = self.newer(&target::names(&latest), self.how.fromrepo)?;
        }
        let database = self.packages.database()?;
        for target in targets {
            if target.version == "latest" {
                let own = |release| self.newer(std::slice::from_ref(&target.name), Some(release));
                let own = target.release.as_deref().map(own).transpose()?;
                let version = own.as_ref().unwrap_or(&newer).str(database.normal(&target.name));
                *target = target.at(version.unwrap_or_default())?;
            } else if let Some(source) = &target.source {
                *target = target.at(&self.version_in(&target.name, source)?)?;
            }
        }
        Ok(())
    }

    /// The version in a `.deb` that is cheap to look at. A package from the web is not fetched on
    /// every run: once installed, any version of it will do.
    fn version_in(&self, name: &str, source: &str) -> Result<String> {
        if source::is_web(source) || self.packages.need_apt("").is_err() {
            return Ok(String::new());
        }
        let file = match source::fetch(self.step, source, self.step.saltenv) {
            // An earlier state may bring it, or a later one have cleaned it away.
            Err(_) if self.step.test || self.packages.database()?.version(name).is_some() => {
                return Ok(String::new());
            }
            other => other?,
        };
        let mut tool = Tool::new(self.step, "dpkg-deb");
        Ok(tool.args(&["--field", "--"]).path(&file).arg("Version").run()?.trim().into())
    }

    fn missing(&self, targets: &[Target]) -> Result<Vec<Target>> {
        let database = self.packages.database()?;
        let mut missing = Vec::new();
        for target in targets {
            match database.version(&target.name) {
                Some(found) if target.accepts(&self.packages, found, self.how.ignore_epoch)? => {}
                None if target.bounds.is_empty()
                    && target.source.is_none()
                    && self.packages.is_provided(&target.name)? => {}
                _ => missing.push(target.clone()),
            }
        }
        Ok(missing)
    }

    fn forecast(&self, missing: &[Target]) -> Result<Report> {
        let database = self.packages.database()?;
        let offered = self.newer(&target::names(missing), self.how.fromrepo)?;
        let mut changes = Map::new();
        for target in missing {
            let name = database.normal(&target.name);
            let new = target.exact().or(offered.str(name)).unwrap_or("installed");
            changes.insert(name, change(database.version(name).unwrap_or_default(), new));
        }
        let comment =
            format!("The following packages would be installed/updated: {}", summary(missing));
        Ok(Report::pending(comment, changes))
    }

    fn install(&mut self, missing: &[Target]) -> Result<Report> {
        let names = target::names(missing);
        let held = self.packages.to_mark(&names, false)?;
        if !held.is_empty() && !self.how.update_holds && !self.how.force_yes {
            fail!("{} held; set 'update_holds: True' to change a held package", held.join(", "));
        }
        if self.refresh == Some(true) || missing.iter().any(|target| target.source.is_none()) {
            self.refresh()?;
        }
        if let Some(answers) = &self.debconf {
            self.step.call("debconf.set_file", args![answers, self.step.saltenv])?;
        }
        let mut outcome = self.packages.install(missing, &self.how)?;
        // apt drops the hold of a package that it was told to change.
        if self.hold != Some(false) {
            self.packages.mark(&self.packages.to_mark(&held, true)?, true)?;
        }
        let failed = self.missing(missing)?;
        if outcome.result.is_ok() && !failed.is_empty() {
            let comment =
                format!("The following packages failed to install/update: {}", summary(&failed));
            return Ok(Report::new(Some(false), comment, outcome.changes));
        }
        if self.how.reinstall && outcome.result.is_ok() {
            let database = self.packages.database()?;
            for name in names.iter().map(|name| database.normal(name)) {
                let version = database.version(name).unwrap_or_default();
                if !outcome.changes.contains(name) {
                    outcome.changes.insert(name, change(version, version));
                }
            }
        }
        let comment =
            format!("The following packages were installed/updated: {}", summary(missing));
        Ok(report(outcome, "installing package(s)", comment))
    }
}

fn report(outcome: Outcome, doing: &str, success: String) -> Report {
    match outcome.result {
        Ok(()) => Report::changed(success, outcome.changes),
        Err(error) => {
            let comment = format!("An error was encountered while {doing}: {error}");
            Report::new(Some(false), comment, outcome.changes)
        }
    }
}

fn uninstall(
    step: &Step,
    targets: &[Target],
    purge: bool,
    ignore_epoch: Option<bool>,
) -> Result<Report> {
    let packages = Packages::new(step)?;
    let (verb, done) = if purge { ("purge", "purged") } else { ("remove", "removed") };
    let names = packages.removable(targets, purge, ignore_epoch)?;
    if names.is_empty() {
        return Ok(Report::unchanged(match purge {
            true => "None of the targeted packages are installed or partially installed",
            false => "All specified packages are already absent",
        }));
    }
    if step.test {
        let comment = format!("The following packages will be {done}: {}.", names.join(", "));
        return Ok(Report::pending(
            comment,
            names.iter().map(|it| (it, change("", done))).collect(),
        ));
    }
    let outcome = packages.remove(&names, purge)?;
    let left = packages.removable(targets, purge, ignore_epoch)?;
    if outcome.result.is_ok() && !left.is_empty() {
        let comment = format!("The following packages failed to {verb}: {}.", left.join(", "));
        return Ok(Report::new(Some(false), comment, outcome.changes));
    }
    Ok(report(outcome, "removing package(s)", format!("All targeted packages were {done}.")))
}

fn all_held(packages: &Packages) -> Result<Vec<String>> {
    Ok(packages.database()?.held.keys().map(Value::to_string).collect())
}

/// Holds or releases those of the names that need it, and adds that to the report.
fn mark(
    step: &Step,
    packages: &Packages,
    names: &[String],
    hold: bool,
    report: &mut Report,
) -> Result<()> {
    let names = packages.to_mark(names, hold)?;
    if !step.test {
        packages.mark(&names, hold)?;
    }
    for name in names {
        let line = match (step.test, hold) {
            (true, true) => format!("The following package would be held: {name}"),
            (true, false) => format!("The following package would be unheld: {name}"),
            (false, true) => format!("Package {name} is now being held."),
            (false, false) => format!("Package {name} is no longer being held."),
        };
        report.comment = format!("{}\n{line}", report.comment).trim_start().into();
        report.result = report.result.filter(|_| !step.test);
        if !report.changes.contains(&name) {
            report.changes.insert(name, hold_change(hold));
        }
    }
    Ok(())
}

fn or_no_changes(report: Report) -> Report {
    if report.changes.is_empty() { Report::unchanged("No changes made") } else { report }
}
