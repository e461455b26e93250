//! Packages: one set of operations over apt, apk and opkg.

mod apt;
mod database;
pub mod functions;
pub mod states;
mod target;
pub mod version;

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use pinch_runtime::{Cx, Doing, Result, fail};
use pinch_value::Map;

use self::database::Database;
pub use self::database::change;
use self::target::Target;
use crate::tool::{self, Tool};
use crate::{machine, source};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manager {
    Apt,
    Apk,
    Opkg,
}

/// Whether this job has fetched the indexes since the repositories last changed.
#[derive(Default)]
struct Refreshed(bool);

/// How to install.
#[derive(Default)]
struct Install<'a> {
    saltenv: &'a str,
    fromrepo: Option<&'a str>,
    ignore_epoch: Option<bool>,
    skip_verify: bool,
    reinstall: bool,
    no_recommends: bool,
    only_upgrade: bool,
    download_only: bool,
    force_yes: bool,
    force_conf_new: bool,
    update_holds: bool,
}

impl Install<'_> {
    /// The options that only apt has.
    fn apt_options(&self) -> Vec<String> {
        let flags = [
            (self.no_recommends, "--no-install-recommends"),
            (self.only_upgrade, "--only-upgrade"),
            (self.download_only, "--download-only"),
            (self.force_yes, "--allow-downgrades"),
            (self.force_yes, "--allow-remove-essential"),
            (self.force_yes || self.update_holds, "--allow-change-held-packages"),
            (self.force_conf_new, "-oDPkg::Options::=--force-confnew"),
            (self.skip_verify, "--allow-unauthenticated"),
            (self.reinstall, "--reinstall"),
        ];
        let mut options = apt::release_option(self.fromrepo);
        options.extend(flags.iter().filter(|(set, _)| *set).map(|(_, flag)| (*flag).to_owned()));
        options
    }
}

/// What an operation changed, even if it then failed.
struct Outcome {
    changes: Map,
    result: Result<()>,
}

impl Outcome {
    fn into_changes(self) -> Result<Map> {
        self.result.map(|()| self.changes)
    }
}

/// The device's package manager.
pub struct Packages<'a> {
    cx: &'a Cx,
    manager: Manager,
}

impl<'a> Packages<'a> {
    fn new(cx: &'a Cx) -> Result<Self> {
        let known = [("apt-get", Manager::Apt), ("apk", Manager::Apk), ("opkg", Manager::Opkg)];
        match known.into_iter().find(|(program, _)| tool::exists(cx, program)) {
            Some((_, manager)) => Ok(Self { cx, manager }),
            None => fail!("no package manager found: pinch knows apt, apk and opkg"),
        }
    }

    /// For what only apt can do.
    pub fn apt(cx: &'a Cx, what: &str) -> Result<Self> {
        let packages = Self::new(cx)?;
        packages.need_apt(what)?;
        Ok(packages)
    }

    fn need_apt(&self, what: &str) -> Result<()> {
        if self.manager != Manager::Apt {
            fail!(
                "{what} needs apt; with apk and opkg, pinch can install, remove and tell versions"
            );
        }
        Ok(())
    }

    fn database(&self) -> Result<Arc<Database>> {
        Database::load(self.cx, self.manager)
    }

    fn tool(&self) -> Tool {
        Tool::new(self.cx, if self.manager == Manager::Apk { "apk" } else { "opkg" })
    }

    fn compare(&self, a: &str, b: &str) -> Result<Ordering> {
        if self.manager != Manager::Apk || a == b {
            return Ok(version::compare(a, b));
        }
        match self.tool().args(&["version", "-t", "--", a, b]).run()?.trim() {
            "<" => Ok(Ordering::Less),
            "=" => Ok(Ordering::Equal),
            ">" => Ok(Ordering::Greater),
            _ => fail!("apk cannot compare the versions {a} and {b}"),
        }
    }

    /// Fetches the indexes, unless apt's are younger than `valid_for`.
    fn refresh(&self, valid_for: Duration) -> Result<Map> {
        let lists = machine::path(self.cx, "/var/lib/apt/lists").metadata();
        let age = lists.ok().and_then(|it| {
            pinch_os::clock::unix_time()
                .checked_sub(pinch_os::file_time::modified(&it).try_into().ok()?)
        });
        let indexes = match self.manager {
            Manager::Apt if age.is_some_and(|age| age < valid_for) => return Ok(Map::new()),
            Manager::Apt => apt::parse_update(&apt::get(self.cx, &[], "update", &[])?),
            _ => self.tool().arg("update").run().map(|_| Map::new())?,
        };
        self.cx.with(|refreshed: &mut Refreshed| refreshed.0 = true);
        Ok(indexes)
    }

    /// Fetches the indexes now, or has the next installation do so.
    pub fn repositories_changed(&self, refresh: bool) -> Result<()> {
        self.cx.with(|refreshed: &mut Refreshed| refreshed.0 = false);
        self.refresh_if(Some(refresh), Duration::ZERO)
    }

    /// Salt's `refresh`: always, never, or by default once in a job.
    fn refresh_if(&self, refresh: Option<bool>, valid_for: Duration) -> Result<()> {
        if refresh.unwrap_or_else(|| self.cx.with(|refreshed: &mut Refreshed| !refreshed.0)) {
            self.refresh(valid_for)?;
        }
        Ok(())
    }

    /// For each name, the version that apt would install, if that is newer than what is there.
    fn newer(&self, names: &[String], fromrepo: Option<&str>) -> Result<Map> {
        let database = self.database()?;
        let mut newer = Map::new();
        for offer in apt::offers(self.cx, names, fromrepo)? {
            let installed = database.version(&offer.name);
            let is_newer =
                installed.is_none_or(|it| version::compare(&offer.candidate, it).is_gt());
            if is_newer && !offer.candidate.is_empty() {
                newer.insert(database.normal(&offer.name), offer.candidate);
            }
        }
        Ok(newer)
    }

    /// Runs an operation and finds what it did to the installed packages.
    fn record(&self, operation: &dyn Fn() -> Result<String>) -> Result<Outcome> {
        let before = self.database()?;
        let result = operation().map(drop);
        Database::forget(self.cx);
        let changes = database::differences(&before.installed, &self.database()?.installed);
        Ok(Outcome { changes, result })
    }

    fn install(&self, targets: &[Target], how: &Install) -> Result<Outcome> {
        let has_files = targets.iter().any(|target| target.source.is_some());
        let folder = has_files.then(source::Scratch::new).transpose()?;
        let operands = self.operands(targets, how, folder.as_ref())?;
        let mut options = how.apt_options();
        if self.manager == Manager::Apt {
            if targets.iter().any(|it| !it.bounds.is_empty() || it.source.is_some()) {
                options.push("--allow-downgrades".into());
            }
            return self.record(&|| apt::get(self.cx, &options, "install", &operands));
        }
        let mut tool = self.tool();
        tool.arg(if self.manager == Manager::Apk { "add" } else { "install" });
        for option in &options {
            match (self.manager, option.as_str()) {
                (Manager::Apk, "--allow-unauthenticated") => tool.arg("--allow-untrusted"),
                (Manager::Opkg, "--reinstall") => tool.arg("--force-reinstall"),
                (Manager::Opkg, "--no-install-recommends") => tool.arg(option),
                // It has no recommendations to leave out.
                (Manager::Apk, "--no-install-recommends") => continue,
                _ => fail!("an argument asks for {option}, which only apt has"),
            };
        }
        let pinned = targets.iter().any(|target| target.exact().is_some());
        tool.flag(pinned && self.manager == Manager::Opkg, "--force-downgrade");
        tool.arg("--").strings(&operands);
        self.record(&|| tool.run())
    }

    /// What to name on the command line: `name`, `name=version` or a file.
    fn operands(
        &self,
        targets: &[Target],
        how: &Install,
        folder: Option<&source::Scratch>,
    ) -> Result<Vec<String>> {
        let bounded: Vec<_> = targets.iter().filter(|it| !it.bounds.is_empty()).cloned().collect();
        let offers = match self.manager {
            Manager::Apt => apt::offers(self.cx, &target::names(&bounded), how.fromrepo)?,
            _ => Vec::new(),
        };
        let database = self.database()?;
        let mut operands = Vec::new();
        for target in targets {
            let name = &target.name;
            operands.push(if let Some((source, folder)) = target.source.as_ref().zip(folder) {
                self.package_file(name, source, how.saltenv, folder)?
            } else if target.bounds.is_empty() {
                name.clone()
            } else if self.manager == Manager::Apt {
                let offer =
                    offers.iter().find(|it| database.normal(&it.name) == database.normal(name));
                format!("{name}={}", self.choose(target, offer, how.ignore_epoch)?)
            } else {
                // A range is checked once the newest version is in.
                target.exact().map_or_else(|| name.clone(), |version| format!("{name}={version}"))
            });
        }
        Ok(operands)
    }

    /// apt's own candidate if it will do, since that respects pins, and else the newest that does.
    fn choose(
        &self,
        target: &Target,
        offer: Option<&apt::Offer>,
        ignore_epoch: Option<bool>,
    ) -> Result<String> {
        let Some(offer) = offer else {
            fail!("Package {} not found in the repository.", target.name);
        };
        for version in [&offer.candidate].into_iter().chain(&offer.versions) {
            if !version.is_empty() && target.accepts(self, version, ignore_epoch)? {
                return Ok(version.clone());
            }
        }
        fail!("no version matches {target}; the repositories have: {}", offer.versions.join(", "))
    }

    /// The tools tell a file from a name by its extension, which a cached file may lack.
    fn package_file(
        &self,
        name: &str,
        source: &str,
        saltenv: &str,
        folder: &source::Scratch,
    ) -> Result<String> {
        let extension = match self.manager {
            Manager::Apt => "deb",
            Manager::Apk => "apk",
            Manager::Opkg => "ipk",
        };
        let link = folder.path().join(format!("{}.{extension}", name.replace(':', "_")));
        let file = source::fetch(self.cx, source, saltenv)?;
        std::os::unix::fs::symlink(file, &link).doing("create", link.display())?;
        Ok(link.display().to_string())
    }

    /// Those of the targets that removing, or purging, would do something to.
    fn removable(
        &self,
        targets: &[Target],
        purge: bool,
        ignore_epoch: Option<bool>,
    ) -> Result<Vec<String>> {
        let database = self.database()?;
        let mut names = Vec::new();
        for target in targets {
            let name = database.normal(&target.name);
            let found = database.version(name).or_else(|| database.broken.str(name));
            if let Some(found) = found.or_else(|| database.residual.str(name).filter(|_| purge))
                && target.accepts(self, found, ignore_epoch)?
            {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }

    fn remove(&self, names: &[String], purge: bool) -> Result<Outcome> {
        let before = self.database()?;
        let mut outcome = self.record(&|| match self.manager {
            _ if names.is_empty() => Ok(String::new()),
            Manager::Apt => apt::get(self.cx, &[], if purge { "purge" } else { "remove" }, names),
            Manager::Apk => {
                self.tool().arg("del").flag(purge, "--purge").arg("--").strings(names).run()
            }
            Manager::Opkg => self.tool().args(&["remove", "--"]).strings(names).run(),
        })?;
        let after = self.database()?;
        outcome.changes.extend(database::differences(&before.broken, &after.broken));
        if purge && self.manager == Manager::Apt && !names.is_empty() {
            let removed = database::differences(&before.residual, &after.residual);
            outcome.changes =
                pinch_value::map! { "removed" => removed, "installed" => outcome.changes };
        }
        Ok(outcome)
    }

    fn upgrades(&self, dist_upgrade: bool, fromrepo: Option<&str>) -> Result<Map> {
        Ok(apt::simulate(self.cx, apt::release_option(fromrepo), upgrade_command(dist_upgrade))?.0)
    }

    fn upgrade(&self, dist_upgrade: bool, how: &Install) -> Result<Outcome> {
        self.record(&|| apt::get(self.cx, &how.apt_options(), upgrade_command(dist_upgrade), &[]))
    }

    /// Those of the names that are not yet held, or not yet released.
    fn to_mark(&self, names: &[String], hold: bool) -> Result<Vec<String>> {
        let database = self.database()?;
        let differs = |name: &&String| database.held.contains(database.normal(name)) != hold;
        Ok(names.iter().filter(differs).cloned().collect())
    }

    fn mark(&self, names: &[String], hold: bool) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        apt::mark(self.cx, hold, names)
    }
}

fn upgrade_command(dist_upgrade: bool) -> &'static str {
    if dist_upgrade { "dist-upgrade" } else { "upgrade" }
}

/// The `changes` of a package that is now held, or now released.
fn hold_change(hold: bool) -> Map {
    if hold { change("install", "hold") } else { change("hold", "install") }
}
