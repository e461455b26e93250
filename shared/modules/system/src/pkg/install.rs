//! Installs packages: what each package manager is told, and in which words.

use pinch_runtime::{Doing, Result, fail};

use super::target::{self, Target};
use super::{Manager, Offer, Outcome, Packages, apt};
use crate::tool::Tool;
use crate::{machine, source};

/// How to install.
#[derive(Default)]
pub struct Install<'a> {
    pub saltenv: &'a str,
    pub fromrepo: Option<&'a str>,
    pub ignore_epoch: Option<bool>,
    pub skip_verify: bool,
    pub reinstall: bool,
    pub no_recommends: bool,
    pub only_upgrade: bool,
    pub download_only: bool,
    pub force_yes: bool,
    pub force_conf_new: bool,
    pub update_holds: bool,
    /// Such as `--enablerepo=testing`. As in Salt, they mean nothing to the others.
    pub dnf_options: Vec<String>,
}

impl Install<'_> {
    /// The options as apt spells them.
    pub fn apt_options(&self) -> Vec<String> {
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

impl Packages<'_> {
    pub(super) fn install(&self, targets: &[Target], how: &Install) -> Result<Outcome> {
        if let Some(glob) = targets.iter().find(|target| target.is_glob()) {
            fail!("no package matches {}", glob.name);
        }
        let has_files = targets.iter().any(|target| target.source.is_some());
        let folder = has_files.then(source::Scratch::new).transpose()?;
        let operands = self.operands(targets, how, folder.as_ref())?;
        if self.manager == Manager::Apt {
            let mut options = how.apt_options();
            if targets.iter().any(|it| !it.bounds.is_empty() || it.source.is_some()) {
                options.push("--allow-downgrades".into());
            }
            return self.record(&|| apt::change(self.cx, &options, "install", &operands));
        }
        let database = self.database()?;
        let are_there = targets.iter().all(|target| database.version(&target.name).is_some());
        let command = match self.manager {
            Manager::Apk => "add",
            Manager::Dnf if how.reinstall && are_there => "reinstall",
            Manager::Dnf if how.only_upgrade => "upgrade",
            _ => "install",
        };
        let mut tool = self.translated(command, how)?;
        let pinned = targets.iter().any(|target| target.exact().is_some());
        tool.flag(pinned && self.manager == Manager::Opkg, "--force-downgrade");
        tool.flag(!self.is_dnf(), "--").strings(&operands);
        self.record(&|| tool.run())
    }

    /// A command of any package manager but apt, with the options in its own words.
    pub(super) fn translated(&self, command: &str, how: &Install) -> Result<Tool> {
        let mut tool =
            if self.is_dnf() { super::dnf::tool(self.cx, how.fromrepo) } else { self.tool() };
        tool.shelter().arg(command).strings(if self.is_dnf() { &how.dnf_options } else { &[] });
        for option in &how.apt_options() {
            tool.arg(match (self.manager, option.as_str()) {
                (Manager::Apk, "--allow-unauthenticated") => "--allow-untrusted",
                (Manager::Opkg, "--reinstall") => "--force-reinstall",
                (Manager::Opkg, "--no-install-recommends") if !self.is_openwrt() => option,
                // They have no recommendations to leave out.
                (Manager::Apk | Manager::Opkg, "--no-install-recommends") => continue,
                (Manager::Dnf, "--no-install-recommends") => "--setopt=install_weak_deps=False",
                (Manager::Dnf, "--allow-unauthenticated") => "--nogpgcheck",
                (Manager::Dnf, "--download-only") => "--downloadonly",
                // The rest is in its command, or is about holds and conffiles, which it lacks.
                (Manager::Dnf, _) => continue,
                _ => fail!("an argument asks for {option}, which only apt has"),
            });
        }
        Ok(tool)
    }

    /// OpenWrt's opkg is older than Yocto's, and takes no version after a name.
    fn is_openwrt(&self) -> bool {
        self.manager == Manager::Opkg && machine::has(self.cx, "/etc/openwrt_release")
    }

    /// The one version that OpenWrt would install.
    fn openwrt_offer(&self, name: &str) -> Result<Offer> {
        let listing = self.tool().args(&["list", "--", name]).run()?;
        let version = |line: &str| {
            Some(line.strip_prefix(name)?.strip_prefix(" - ")?.split(' ').next()?.to_owned())
        };
        let newest =
            listing.lines().filter_map(version).max_by(|a, b| super::version::compare(a, b));
        Ok(Offer { name: name.into(), versions: newest.into_iter().collect(), ..Offer::default() })
    }

    /// What to name on the command line: `name`, `name=version` or a file.
    fn operands(
        &self,
        targets: &[Target],
        how: &Install,
        folder: Option<&source::Scratch>,
    ) -> Result<Vec<String>> {
        let bounded: Vec<_> = targets.iter().filter(|it| !it.bounds.is_empty()).cloned().collect();
        let offers = self.offers(&target::names(&bounded), how.fromrepo)?;
        let database = self.database()?;
        let mut operands = Vec::new();
        for target in targets {
            let name = &target.name;
            operands.push(if let Some((source, folder)) = target.source.as_ref().zip(folder) {
                self.package_file(name, source, how.saltenv, folder)?
            } else if let Some(release) =
                target.release.as_ref().filter(|_| target.bounds.is_empty())
            {
                self.need_apt("a name with a release")?;
                format!("{name}/{release}")
            } else if target.bounds.is_empty() {
                name.clone()
            } else if self.is_openwrt() {
                self.choose(target, Some(&self.openwrt_offer(name)?), how.ignore_epoch)?;
                name.clone()
            } else if self.is_dnf() && !how.dnf_options.is_empty() && target.exact().is_some() {
                // It may be in a repository that only these options enable.
                format!("{name}-{}", target.exact().unwrap_or_default())
            } else if self.has_index() {
                let offer =
                    offers.iter().find(|it| database.normal(&it.name) == database.normal(name));
                let joint = if self.is_dnf() { '-' } else { '=' };
                format!("{name}{joint}{}", self.choose(target, offer, how.ignore_epoch)?)
            } else {
                // A range is checked once the newest version is in.
                target.exact().map_or_else(|| name.clone(), |version| format!("{name}={version}"))
            });
        }
        Ok(operands)
    }

    /// The candidate if it will do, since that respects pins, and else the newest that does.
    fn choose(
        &self,
        target: &Target,
        offer: Option<&Offer>,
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
            Manager::Dnf => "rpm",
            Manager::Apk => "apk",
            Manager::Opkg => "ipk",
        };
        let link = folder.path().join(format!("{}.{extension}", name.replace(':', "_")));
        let file = source::fetch(self.cx, source, saltenv)?;
        std::os::unix::fs::symlink(file, &link).doing("create", link.display())?;
        Ok(link.display().to_string())
    }
}
