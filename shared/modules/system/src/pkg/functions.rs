//! The `pkg` functions.

use std::time::Duration;

use pinch_runtime::{Cx, Error, Rest, Result, functions};
use pinch_value::{Map, Value, map};

use super::target::{self, Target, check_name};
use super::version::without_epoch;
use super::{Install, Packages, apt, hold_change, version};

functions! {
    /// Returns a package's installed version, or "" if it is not installed. For several names or a
    /// glob, returns a map.
    #[lacks = "versions_as_list removed purge_desired"]
    #[ignores = "*"]
    Volatile "pkg.version" fn version(cx, names: Rest) -> Value {
        let database = Packages::new(cx)?.database()?;
        let (mut found, mut globbed) = (Map::new(), false);
        for name in names.0.iter().map(Value::to_string) {
            if !name.contains('*') {
                found.insert(&name, database.version(&name).unwrap_or_default());
                continue;
            }
            globbed = true;
            for (known, version) in &database.installed {
                if pinch_pattern::glob(&name, known.as_str().unwrap_or_default()) {
                    found.insert(known, version);
                }
            }
        }
        Ok(if globbed { found.into() } else { one_or_map(found) })
    }

    /// Compares two versions as the package manager does: -1, 0 or 1.
    #[ignores = "*"]
    Volatile "pkg.version_cmp" fn version_cmp(
        cx, pkg1: String, pkg2: String, ignore_epoch: bool = false,
    ) -> i32 {
        let [a, b] = [&pkg1, &pkg2].map(|it| if ignore_epoch { without_epoch(it) } else { it });
        let order = match Packages::new(cx) {
            Ok(packages) => packages.compare(a, b)?,
            Err(_) => version::compare(a, b),
        };
        Ok(order as i32)
    }

    /// Returns the installed packages and their versions; with `removed`, those that have only
    /// configuration files left.
    #[lacks = "purge_desired attr"]
    #[ignores = "*"]
    Volatile "pkg.list_pkgs" fn list_pkgs(
        cx, versions_as_list: bool = false, removed: bool = false,
    ) -> Map {
        let database = Packages::new(cx)?.database()?;
        let mut listed = if removed { &database.residual } else { &database.installed }.clone();
        for (_, version) in listed.iter_mut().filter(|_| versions_as_list) {
            *version = Value::List(vec![std::mem::take(version)]);
        }
        Ok(listed)
    }

    /// Fetches the package indexes, unless they are younger than `cache_valid_time` seconds. With
    /// `failhard`, an index that could not be fetched is an error.
    #[lacks = "timeout enablerepo disablerepo disableexcludes setopt"]
    #[ignores = "*"]
    Durable "pkg.refresh_db" fn refresh_db(
        cx, cache_valid_time: Duration = Duration::default(), failhard: bool = false,
    ) -> Map {
        let indexes = Packages::new(cx)?.refresh(cache_valid_time)?;
        // A flat or unsigned repository lacks some optional indexes without being unreachable.
        let site = |index: &Value| index.to_string().split(' ').take(2).collect::<String>();
        let reached =
            |index| indexes.iter().any(|(it, got)| site(it) == site(index) && *got != false.into());
        match indexes.keys().find(|index| failhard && !reached(index)) {
            Some(index) => Err(Error::failed(format_args!("cannot fetch the index {index}"))),
            None => Ok(indexes),
        }
    }

    /// Returns the version that would be installed, or "" if there is none newer than the installed
    /// one. For several names, returns a map.
    #[lacks = "repo show_installed enablerepo disablerepo disableexcludes setopt"]
    #[ignores = "*"]
    Durable "pkg.latest_version" fn latest_version(
        cx, names: Rest, refresh: Option<bool> = None, fromrepo: Option<String> = None,
        cache_valid_time: Duration = Duration::default(),
    ) -> Value {
        let packages = Packages::indexed(cx, "pkg.latest_version")?;
        let names = checked(&names)?;
        packages.refresh_if(refresh, cache_valid_time)?;
        let (newer, database) =
            (packages.newer(&names, fromrepo.as_deref())?, packages.database()?);
        let version = |name| newer.str(database.normal(name)).unwrap_or_default();
        Ok(one_or_map(names.iter().map(|name| (name.as_str(), version(name))).collect()))
    }

    /// Returns whether a newer version of a package can be installed.
    #[ignores = "*"]
    Durable "pkg.upgrade_available" fn upgrade_available(cx, name: String) -> bool {
        let packages = Packages::indexed(cx, "pkg.upgrade_available")?;
        packages.refresh_if(None, Duration::ZERO)?;
        Ok(!packages.newer(&[check_name(&name)?.into()], None)?.is_empty())
    }

    /// Returns the versions that the repositories have of the named packages, newest first.
    #[lacks = "byrepo fromrepo enablerepo disablerepo disableexcludes setopt"]
    #[ignores = "*"]
    Volatile "pkg.list_repo_pkgs" fn list_repo_pkgs(cx, names: Rest) -> Map {
        let packages = Packages::indexed(cx, "pkg.list_repo_pkgs")?;
        let targets = Target::list("", None, Some(names.0.into()))?;
        let offers = packages.offers(&target::names(&packages.expand(targets, true)?), None)?;
        Ok(offers.into_iter().map(|offer| (offer.name, offer.versions)).collect())
    }

    /// Returns the packages that an upgrade would install, with their new versions.
    #[lacks = "enablerepo disablerepo disableexcludes setopt"]
    #[ignores = "*"]
    Durable "pkg.list_upgrades" fn list_upgrades(
        cx, refresh: bool = true, dist_upgrade: bool = true, fromrepo: Option<String> = None,
        cache_valid_time: Duration = Duration::default(),
    ) -> Map {
        let packages = Packages::indexed(cx, "pkg.list_upgrades")?;
        packages.refresh_if(Some(refresh), cache_valid_time)?;
        packages.upgrades(dist_upgrade, fromrepo.as_deref())
    }

    /// Installs `name`, or `pkgs` (names, or `{name: version}`), or `sources` (`{name: file}`), and
    /// returns the old and new version of each package that changed.
    #[lacks = "debconf normalize=True env repo split_arch=True advisory_ids update_holds enablerepo \
        disablerepo disableexcludes setopt"]
    #[ignores = "*"]
    Durable "pkg.install" fn install(
        cx, name: String = String::new(), refresh: bool = false, fromrepo: Option<String> = None,
        skip_verify: bool = false, pkgs: Option<Value> = None, sources: Option<Value> = None,
        version: Option<String> = None, reinstall: bool = false, downloadonly: bool = false,
        ignore_epoch: Option<bool> = None, install_recommends: bool = true,
        only_upgrade: bool = false, force_yes: bool = false, force_conf_new: bool = false,
        cache_valid_time: Duration = Duration::default(), saltenv: String = "base".into(),
    ) -> Map {
        let packages = Packages::new(cx)?;
        let targets = Target::list_or_files(&name, version, pkgs, sources)?;
        packages.refresh_if(Some(refresh), cache_valid_time)?;
        let how = Install {
            saltenv: &saltenv, fromrepo: fromrepo.as_deref(), ignore_epoch, skip_verify, reinstall,
            no_recommends: !install_recommends, only_upgrade, download_only: downloadonly,
            force_yes, force_conf_new, ..Install::default()
        };
        let targets = packages.expand(targets, true)?;
        packages.install(&targets, &how)?.into_changes()
    }

    /// Removes `name` or `pkgs`, and returns what changed.
    #[lacks = "env setopt"]
    #[ignores = "*"]
    Durable "pkg.remove" fn remove(
        cx, name: String = String::new(), pkgs: Option<Value> = None,
    ) -> Map {
        uninstall(cx, &name, pkgs, false)
    }

    /// Removes `name` or `pkgs` with their configuration files, and returns what changed.
    #[lacks = "env setopt"]
    #[ignores = "*"]
    Durable "pkg.purge" fn purge(
        cx, name: String = String::new(), pkgs: Option<Value> = None,
    ) -> Map {
        uninstall(cx, &name, pkgs, true)
    }

    /// Upgrades every package, and returns what changed.
    #[lacks = "allow_downgrades download_only name pkgs env enablerepo disablerepo disableexcludes \
        setopt"]
    #[ignores = "*"]
    Durable "pkg.upgrade" fn upgrade(
        cx, refresh: bool = true, dist_upgrade: bool = false, fromrepo: Option<String> = None,
        skip_verify: bool = false, downloadonly: bool = false, force_yes: bool = false,
        force_conf_new: bool = false, cache_valid_time: Duration = Duration::default(),
    ) -> Map {
        let packages = Packages::indexed(cx, "pkg.upgrade")?;
        packages.refresh_if(Some(refresh), cache_valid_time)?;
        let how = Install {
            fromrepo: fromrepo.as_deref(), skip_verify, download_only: downloadonly, force_yes,
            force_conf_new, ..Install::default()
        };
        packages.upgrade(dist_upgrade, &how)?.into_changes()
    }

    /// Removes the packages that nothing needs any more, or with `list_only` names them.
    Durable "pkg.autoremove" fn autoremove(
        cx, list_only: bool = false, purge: bool = false,
    ) -> Value {
        let packages = Packages::apt(cx, "pkg.autoremove")?;
        if list_only {
            return Ok(apt::simulate(cx, Vec::new(), "autoremove")?.1.into());
        }
        let options = Vec::from_iter(purge.then(|| "--purge".into()));
        Ok(packages.record(&|| apt::change(cx, &options, "autoremove", &[]))?.into_changes()?.into())
    }

    /// Keeps `name` or `pkgs` from being upgraded or removed.
    #[lacks = "sources"]
    #[ignores = "*"]
    Durable "pkg.hold" fn hold(
        cx, name: String = String::new(), pkgs: Option<Value> = None,
    ) -> Map {
        mark(cx, &name, pkgs, true)
    }

    /// Releases held packages.
    #[lacks = "sources"]
    #[ignores = "*"]
    Durable "pkg.unhold" fn unhold(
        cx, name: String = String::new(), pkgs: Option<Value> = None,
    ) -> Map {
        mark(cx, &name, pkgs, false)
    }
}

fn one_or_map(found: Map) -> Value {
    match found.len() {
        0 => "".into(),
        1 => found.values().next().into(),
        _ => found.into(),
    }
}

fn checked(names: &Rest) -> Result<Vec<String>> {
    names.0.iter().map(|name| Ok(check_name(&name.to_string())?.to_owned())).collect()
}

fn uninstall(cx: &Cx, name: &str, pkgs: Option<Value>, purge: bool) -> Result<Map> {
    let packages = Packages::new(cx)?;
    let names = packages.removable(&Target::list(name, None, pkgs)?, purge, None)?;
    packages.remove(&names, purge)?.into_changes()
}

fn mark(cx: &Cx, name: &str, pkgs: Option<Value>, hold: bool) -> Result<Map> {
    let packages = Packages::apt(cx, "holding packages")?;
    let names = target::names(&packages.expand(Target::list(name, None, pkgs)?, false)?);
    let marked = packages.to_mark(&names, hold)?;
    packages.mark(&marked, hold)?;
    let report = |name: &String| {
        let (changes, state) = match (marked.contains(name), hold) {
            (true, true) => (hold_change(hold), "now being held"),
            (true, false) => (hold_change(hold), "no longer being held"),
            (false, true) => (Map::new(), "already set to be held"),
            (false, false) => (Map::new(), "already set not to be held"),
        };
        let comment = format!("Package {name} is {state}.");
        map! { "name" => name, "changes" => changes, "result" => true, "comment" => comment }
    };
    Ok(names.iter().map(|name| (name, report(name))).collect())
}
