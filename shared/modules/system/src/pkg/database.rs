//! What is installed, read from the package manager's own database and kept for the job.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use pinch_runtime::{Cx, Result};
use pinch_value::{Map, map};

use super::{Manager, dnf};
use crate::tool::Tool;
use crate::{machine, stanza};

/// Each map goes from a package's name to its version.
#[derive(Default)]
pub struct Database {
    pub installed: Map,
    /// Removed, but with configuration files left.
    pub residual: Map,
    /// Left half unpacked or half configured.
    pub broken: Map,
    pub held: Map,
    /// The other names that installed packages answer to.
    pub provided: Map,
    /// dpkg has steps in its journal that it has not yet written to its database.
    has_journal: bool,
    /// The native architecture. Only packages of another have theirs in their name.
    architecture: String,
}

/// The inode, size and time of each file: a command may have installed something since they were read.
type Stamp = Vec<(u64, u64, i64, i64)>;

#[derive(Default)]
struct Cache(Option<(Stamp, Arc<Database>)>);

const DPKG_JOURNAL: &str = "/var/lib/dpkg/updates";
const RPM_FORMAT: &str = "%{NAME} %{EPOCHNUM}:%{VERSION}-%{RELEASE} %{ARCH}\n";

/// The files that hold the database, the later overruling the earlier.
fn files(cx: &Cx, manager: Manager) -> Vec<PathBuf> {
    let listed = |folder, wanted: fn(&str) -> bool| {
        let folder = machine::path(cx, folder);
        machine::names_in(&folder)
            .into_iter()
            .filter(move |it| wanted(it))
            .map(move |it| folder.join(it))
    };
    match manager {
        Manager::Apt => {
            let journal = listed(DPKG_JOURNAL, |name| name.bytes().all(|it| it.is_ascii_digit()));
            [machine::path(cx, "/var/lib/dpkg/status")].into_iter().chain(journal).collect()
        }
        Manager::Apk => vec![machine::path(cx, "/lib/apk/db/installed")],
        Manager::Dnf => {
            listed("/var/lib/rpm", |name| name.ends_with("sqlite") || name == "Packages").collect()
        }
        // Its file is wherever its configuration says.
        Manager::Opkg => Vec::new(),
    }
}

impl Database {
    pub fn load(cx: &Cx, manager: Manager) -> Result<Arc<Self>> {
        let files = files(cx, manager);
        let found = files.iter().filter_map(|file| fs::metadata(file).ok());
        let stamp: Stamp = found
            .map(|it| {
                (it.ino(), it.len(), pinch_os::file_time::changed(&it).tv_sec, it.ctime_nsec())
            })
            .collect();
        let read = || -> Result<Self> {
            Ok(match manager {
                Manager::Apt => {
                    let mut text = String::new();
                    for file in &files {
                        text += &machine::read(file)?;
                        text += "\n\n";
                    }
                    Self { has_journal: files.len() > 1, ..Self::from_status(&text, true) }
                }
                Manager::Apk => Self::from_apk(&machine::read(&files[0])?),
                Manager::Opkg => {
                    Self::from_status(&Tool::new(cx, "opkg").arg("status").run()?, false)
                }
                Manager::Dnf => Self::from_rpm(
                    &Tool::new(cx, "rpm").args(&["-qa", "--queryformat", RPM_FORMAT]).run()?,
                ),
            })
        };
        cx.with(|cache: &mut Cache| match &cache.0 {
            Some((known, database)) if *known == stamp && !stamp.is_empty() => Ok(database.clone()),
            _ => Ok(cache.0.insert((stamp, read()?.into())).1.clone()),
        })
    }

    /// Whether the package manager was cut short, or failed half way.
    pub fn is_interrupted(&self) -> bool {
        self.has_journal || !self.broken.is_empty()
    }

    /// For when a change is known to have been made, however coarse the file system's clock.
    pub fn forget(cx: &Cx) {
        cx.with(|cache: &mut Cache| cache.0 = None);
    }

    fn from_status(text: &str, journalled: bool) -> Self {
        let packages: Vec<_> = stanza::paragraphs(text)
            .map(|it| {
                ["Package", "Status", "Architecture", "Version", "Provides"]
                    .map(|key| stanza::field(it, key))
            })
            .collect();
        let native = packages.iter().find(|it| it[0] == "dpkg").map_or("", |it| it[2]);
        let mut database = Self { architecture: native.into(), ..Self::default() };
        let mut seen = Map::new();
        for [name, status, architecture, version, provides] in packages {
            let name = match native.is_empty() || [native, "all", ""].contains(&architecture) {
                true => name.to_owned(),
                false => format!("{name}:{architecture}"),
            };
            // An entry from dpkg's journal takes the place of an earlier one. opkg also lists
            // versions that it has left behind.
            if seen.insert(&name, ()).is_some() && journalled {
                let Self { installed, residual, broken, held, .. } = &mut database;
                [installed, residual, broken, held]
                    .into_iter()
                    .for_each(|it| drop(it.remove(&name)));
            }
            if status.contains("hold") {
                database.held.insert(&name, version);
            }
            match status.rsplit(' ').next() {
                Some("installed" | "triggers-awaited" | "triggers-pending") => {
                    for other in provides.split(',').filter_map(|it| it.split_whitespace().next()) {
                        machine::append(&mut database.provided, other, name.as_str().into());
                    }
                    &mut database.installed
                }
                Some("config-files") => &mut database.residual,
                Some(
                    "half-installed" | "unpacked" | "half-configured" | "post-inst-failed"
                    | "removal-failed",
                ) => &mut database.broken,
                _ => continue,
            }
            .insert(name, version);
        }
        database
    }

    fn from_apk(text: &str) -> Self {
        let mut database = Self::default();
        for package in stanza::paragraphs(text) {
            // Case tells apk's fields apart.
            let field =
                |key| package.lines().find_map(|it| it.strip_prefix(key)).unwrap_or_default();
            database.installed.insert(field("P:"), field("V:"));
            for other in field("p:").split_whitespace().filter_map(|it| it.split('=').next()) {
                machine::append(&mut database.provided, other, field("P:").into());
            }
        }
        database
    }

    fn from_rpm(text: &str) -> Self {
        let native = text.lines().find_map(|line| line.strip_prefix("rpm ")?.rsplit(' ').next());
        let mut database = Self {
            architecture: native.unwrap_or(std::env::consts::ARCH).into(),
            ..Self::default()
        };
        for line in text.lines() {
            let [name, version, architecture] = &machine::words(line)[..] else { continue };
            let name = database.normal(&format!("{name}.{architecture}")).to_owned();
            let version = version.strip_prefix("0:").unwrap_or(version);
            // Of several kernels, the newest.
            let is_newest =
                database.installed.str(&name).is_none_or(|it| dnf::compare(version, it).is_gt());
            if is_newest && architecture != "(none)" {
                database.installed.insert(name, version);
            }
        }
        database
    }

    /// Whether an installed package answers to this name too.
    pub fn provides(&self, name: &str) -> bool {
        let providers = self.provided.get(self.normal(name)).and_then(|it| it.as_list());
        providers.unwrap_or_default().iter().any(|it| self.installed.get_key(it).is_some())
    }

    /// A name as it is listed: without the architecture, if that is the native one.
    pub fn normal<'a>(&self, name: &'a str) -> &'a str {
        match name.rsplit_once([':', '.']) {
            Some((bare, it)) if it == self.architecture && !it.is_empty() || it == "noarch" => bare,
            Some((bare, "all" | "any")) if name.contains(':') => bare,
            _ => name,
        }
    }

    pub fn version(&self, name: &str) -> Option<&str> {
        self.installed.str(self.normal(name))
    }
}

/// Salt's `changes` between two listings: `{name: {old, new}}`.
pub fn differences(before: &Map, after: &Map) -> Map {
    let mut changes = Map::new();
    for name in after.keys().chain(before.keys()).filter_map(|name| name.as_str()) {
        let [old, new] = [before, after].map(|it| it.str(name).unwrap_or_default());
        if old != new {
            changes.insert(name, change(old, new));
        }
    }
    changes
}

pub fn change(old: &str, new: &str) -> Map {
    map! { "old" => old, "new" => new }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_are_sorted_by_their_state_and_foreign_ones_name_their_architecture() {
        let entry = |name, status, architecture| {
            format!(
                "Package: {name}\nStatus: {status}\nArchitecture: {architecture}\nVersion: 1\n\n"
            )
        };
        let database = Database::from_status(
            &[
                entry("libc6", "install ok installed", "armhf"),
                entry("dpkg", "hold ok installed", "arm64"),
                entry("gone", "deinstall ok config-files", "all"),
                entry("torn", "install reinstreq half-installed", "all"),
            ]
            .concat(),
            true,
        );
        assert_eq!(database.installed, map! { "libc6:armhf" => "1", "dpkg" => "1" });
        assert_eq!(database.held, map! { "dpkg" => "1" });
        assert_eq!(database.residual, map! { "gone" => "1" });
        assert_eq!(database.broken, map! { "torn" => "1" });
        assert_eq!(database.version("dpkg:arm64"), Some("1"));
    }
}
