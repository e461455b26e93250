//! What is installed, read from the package manager's own database and kept for the job.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use pinch_runtime::{Cx, Result};
use pinch_value::{Map, map};

use super::Manager;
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
    /// The native architecture. Only packages of another have theirs in their name.
    architecture: String,
}

/// Inode, size and time: a command may have installed something since the file was read.
type Stamp = (u64, u64, i64, i64);

#[derive(Default)]
struct Cache(Option<(Stamp, Arc<Database>)>);

impl Database {
    pub fn load(cx: &Cx, manager: Manager) -> Result<Arc<Self>> {
        let (file, parse): (_, fn(&str) -> Self) = match manager {
            Manager::Apt => ("/var/lib/dpkg/status", Self::from_status),
            Manager::Apk => ("/lib/apk/db/installed", Self::from_apk),
            // Its file is wherever its configuration says.
            Manager::Opkg => {
                return Ok(Self::from_status(&Tool::new(cx, "opkg").arg("status").run()?).into());
            }
        };
        let path = machine::path(cx, file);
        let stamp = fs::metadata(&path).map_or_else(
            |_| Stamp::default(),
            |it| (it.ino(), it.len(), pinch_os::file_time::changed(&it).tv_sec, it.ctime_nsec()),
        );
        cx.with(|cache: &mut Cache| match &cache.0 {
            Some((known, database)) if *known == stamp => Ok(database.clone()),
            _ => Ok(cache.0.insert((stamp, parse(&machine::read(&path)?).into())).1.clone()),
        })
    }

    /// For when a change is known to have been made, however coarse the file system's clock.
    pub fn forget(cx: &Cx) {
        cx.with(|cache: &mut Cache| cache.0 = None);
    }

    fn from_status(text: &str) -> Self {
        let packages: Vec<_> = stanza::paragraphs(text)
            .map(|it| {
                ["Package", "Status", "Architecture", "Version"].map(|key| stanza::field(it, key))
            })
            .collect();
        let native = packages.iter().find(|it| it[0] == "dpkg").map_or("", |it| it[2]);
        let mut database = Self { architecture: native.into(), ..Self::default() };
        for [name, status, architecture, version] in packages {
            let name = match native.is_empty() || [native, "all", ""].contains(&architecture) {
                true => name.to_owned(),
                false => format!("{name}:{architecture}"),
            };
            if status.contains("hold") {
                database.held.insert(&name, version);
            }
            match status.rsplit(' ').next() {
                Some("installed" | "triggers-awaited" | "triggers-pending") => {
                    &mut database.installed
                }
                Some("config-files") => &mut database.residual,
                Some("half-installed" | "unpacked" | "half-configured") => &mut database.broken,
                _ => continue,
            }
            .insert(name, version);
        }
        database
    }

    fn from_apk(text: &str) -> Self {
        let packages = stanza::paragraphs(text);
        let installed =
            packages.map(|it| (stanza::field(it, "P"), stanza::field(it, "V"))).collect();
        Self { installed, ..Self::default() }
    }

    /// A name as it is listed: without the architecture, if that is the native one.
    pub fn normal<'a>(&self, name: &'a str) -> &'a str {
        match name.rsplit_once(':') {
            Some((bare, it)) if it == self.architecture || it == "all" || it == "any" => bare,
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
        );
        assert_eq!(database.installed, map! { "libc6:armhf" => "1", "dpkg" => "1" });
        assert_eq!(database.held, map! { "dpkg" => "1" });
        assert_eq!(database.residual, map! { "gone" => "1" });
        assert_eq!(database.broken, map! { "torn" => "1" });
        assert_eq!(database.version("dpkg:arm64"), Some("1"));
    }
}
