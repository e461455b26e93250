//! Packages: one set of operations over apt, dnf, apk and opkg.

mod apt;
mod database;
pub mod dnf;
pub mod functions;
mod install;
pub mod states;
mod target;
pub mod version;

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use pinch_runtime::{Cx, Result, fail};
use pinch_value::Map;

use self::database::Database;
pub use self::database::change;
use self::install::Install;
use self::target::Target;
use crate::machine;
use crate::tool::{self, Tool};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manager {
    Apt,
    Dnf,
    Apk,
    Opkg,
}

/// Whether this job has fetched the indexes since the repositories last changed.
#[derive(Default)]
struct Refreshed(bool);

/// What the repositories have of one package.
#[derive(Debug, Default, PartialEq)]
pub struct Offer {
    pub name: String,
    /// What would be installed; empty if nothing.
    pub candidate: String,
    /// Newest first.
    pub versions: Vec<String>,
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
    pub fn new(cx: &'a Cx) -> Result<Self> {
        let known = [
            ("apt-get", Manager::Apt),
            ("apk", Manager::Apk),
            ("opkg", Manager::Opkg),
            ("dnf", Manager::Dnf),
            ("yum", Manager::Dnf),
        ];
        match known.into_iter().find(|(program, _)| tool::exists(cx, program)) {
            Some((_, manager)) => Ok(Self { cx, manager }),
            None => fail!("no package manager found: pinch knows apt, dnf, apk and opkg"),
        }
    }

    /// For what only apt can do.
    pub fn apt(cx: &'a Cx, what: &str) -> Result<Self> {
        let packages = Self::new(cx)?;
        packages.need_apt(what)?;
        Ok(packages)
    }

    /// For what needs to know the versions that the repositories have.
    fn indexed(cx: &'a Cx, what: &str) -> Result<Self> {
        let packages = Self::new(cx)?;
        packages.need_index(what)?;
        Ok(packages)
    }

    pub fn is_dnf(&self) -> bool {
        self.manager == Manager::Dnf
    }

    fn has_index(&self) -> bool {
        matches!(self.manager, Manager::Apt | Manager::Dnf)
    }

    fn need_index(&self, what: &str) -> Result<()> {
        if !self.has_index() {
            fail!(
                "{what} needs apt or dnf; with apk and opkg, pinch can install, remove and tell versions"
            );
        }
        Ok(())
    }

    fn need_apt(&self, what: &str) -> Result<()> {
        if self.manager != Manager::Apt {
            fail!("{what} needs apt");
        }
        Ok(())
    }

    fn database(&self) -> Result<Arc<Database>> {
        Database::load(self.cx, self.manager)
    }

    fn tool(&self) -> Tool {
        match self.manager {
            Manager::Dnf => dnf::tool(self.cx, None),
            Manager::Apk => Tool::new(self.cx, "apk"),
            _ => Tool::new(self.cx, "opkg"),
        }
    }

    fn compare(&self, a: &str, b: &str) -> Result<Ordering> {
        if self.is_dnf() {
            return Ok(dnf::compare(a, b));
        }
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
            Manager::Dnf => {
                self.tool().args(&["makecache", "--refresh"]).run().map(|_| Map::new())?
            }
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

    fn offers(&self, names: &[String], fromrepo: Option<&str>) -> Result<Vec<Offer>> {
        match self.manager {
            Manager::Apt => apt::offers(self.cx, names, fromrepo),
            Manager::Dnf if !names.is_empty() => dnf::offers(self.cx, names, fromrepo),
            _ => Ok(Vec::new()),
        }
    }

    /// Puts in each glob's place the packages that match it: those installed, or those on `offer`.
    /// A glob that nothing on offer matches stays.
    fn expand(&self, targets: Vec<Target>, offered: bool) -> Result<Vec<Target>> {
        let mut expanded = Vec::new();
        for target in targets {
            if !target.is_glob() {
                expanded.push(target);
                continue;
            }
            let (glob, count) = (&target.name, expanded.len());
            let names = if !offered {
                let Database { installed, residual, broken, .. } = &*self.database()?;
                [installed, residual, broken]
                    .iter()
                    .flat_map(|it| it.keys())
                    .map(ToString::to_string)
                    .collect()
            } else if self.manager == Manager::Apt {
                apt::names(self.cx, glob.split(['*', '?']).next().unwrap_or_default())?
            } else {
                self.need_index("installing by a glob")?;
                self.offers(std::slice::from_ref(glob), None)?
                    .into_iter()
                    .map(|it| it.name)
                    .collect()
            };
            let matching =
                machine::sorted(names).into_iter().filter(|it| pinch_pattern::glob(glob, it));
            expanded.extend(matching.map(|name| Target { name, ..target.clone() }));
            if offered && expanded.len() == count {
                expanded.push(target);
            }
        }
        Ok(expanded)
    }

    /// Whether a name that is not installed is only another name for something that is.
    fn is_provided(&self, name: &str) -> Result<bool> {
        if self.is_dnf() {
            return Ok(Tool::new(self.cx, "rpm")
                .args(&["-q", "--whatprovides", name])
                .answer()?
                .is_some());
        }
        let is_real = || {
            self.offers(&[name.into()], None).map(|it| it.iter().any(|it| !it.candidate.is_empty()))
        };
        Ok(self.database()?.provides(name) && !is_real()?)
    }

    /// For each name, the version that would be installed, if that is newer than what is there.
    fn newer(&self, names: &[String], fromrepo: Option<&str>) -> Result<Map> {
        let database = self.database()?;
        let mut newer = Map::new();
        for offer in self.offers(names, fromrepo)? {
            let order = database.version(&offer.name).map(|it| self.compare(&offer.candidate, it));
            let is_newer = order.transpose()?.is_none_or(Ordering::is_gt);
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

    /// Those of the targets that removing, or purging, would do something to.
    fn removable(
        &self,
        targets: &[Target],
        purge: bool,
        ignore_epoch: Option<bool>,
    ) -> Result<Vec<String>> {
        let database = self.database()?;
        let mut names = Vec::new();
        for target in &self.expand(targets.into(), false)? {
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
            Manager::Apt => {
                apt::change(self.cx, &[], if purge { "purge" } else { "remove" }, names)
            }
            Manager::Apk => self
                .tool()
                .shelter()
                .arg("del")
                .flag(purge, "--purge")
                .arg("--")
                .strings(names)
                .run(),
            Manager::Opkg => self.tool().shelter().args(&["remove", "--"]).strings(names).run(),
            Manager::Dnf => self.tool().shelter().arg("remove").strings(names).run(),
        })?;
        let after = self.database()?;
        let mut gone = database::differences(&before.broken, &after.broken);
        gone.retain(|name, _| after.installed.get_key(name).is_none());
        outcome.changes.extend(gone);
        if purge && self.manager == Manager::Apt && !names.is_empty() {
            let removed = database::differences(&before.residual, &after.residual);
            outcome.changes =
                pinch_value::map! { "removed" => removed, "installed" => outcome.changes };
        }
        Ok(outcome)
    }

    fn upgrades(&self, dist_upgrade: bool, fromrepo: Option<&str>) -> Result<Map> {
        if self.is_dnf() {
            let offers = dnf::offers(self.cx, &["--upgrades".into()], fromrepo)?;
            return Ok(offers.into_iter().map(|offer| (offer.name, offer.candidate)).collect());
        }
        Ok(apt::simulate(self.cx, apt::release_option(fromrepo), upgrade_command(dist_upgrade))?.0)
    }

    fn upgrade(&self, dist_upgrade: bool, how: &Install) -> Result<Outcome> {
        if self.is_dnf() {
            let tool = self.translated("upgrade", how)?;
            return self.record(&|| tool.run());
        }
        self.record(&|| {
            apt::change(self.cx, &how.apt_options(), upgrade_command(dist_upgrade), &[])
        })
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
