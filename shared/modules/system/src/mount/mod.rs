//! The `mount` functions and states.

mod table;
mod trial;

use std::path::{Path, PathBuf};

use pinch_runtime::{Cx, Doing, OneOrMany, Report, Result, Step, fail, functions, states};
use pinch_value::{Map, map};

use self::table::Mount;
use crate::tool::Tool;
use crate::{check, links, machine};

functions! {
    /// Returns what is mounted, by place; with `extended`, each with its device's UUID, label and
    /// numbers, and its own ids.
    Volatile "mount.active" fn active(cx, extended: bool = false) -> Map {
        let details = if extended { table::details(cx)? } else { Map::new() };
        let describe = |it: Mount| {
            let mut about = map! { "device" => &it.device, "fstype" => it.kind, "opts" => it.options };
            about.extend(details.get(&it.point).and_then(|it| it.as_map()).cloned().unwrap_or_default());
            for kind in ["uuid", "label"].into_iter().filter(|_| extended) {
                about.insert(format!("device_{kind}"), table::tag_of(cx, &it.device, kind));
            }
            (it.point, about)
        };
        Ok(table::active(cx)?.into_iter().map(describe).collect())
    }

    /// Returns the entries of `fstab`, by place.
    Volatile "mount.fstab" fn fstab(_cx, config: PathBuf = "/etc/fstab".into()) -> Map {
        let describe = |it: Mount| {
            let about = map! {
                "device" => it.device, "fstype" => it.kind, "opts" => it.options,
                "dump" => it.dump.to_string(), "pass" => it.pass.to_string(),
            };
            (it.point, about)
        };
        Ok(table::read(&config)?.into_iter().map(describe).collect())
    }

    /// Returns whether something is mounted at a place.
    Volatile "mount.is_mounted" fn is_mounted(cx, name: String) -> bool {
        Ok(table::active_at(cx, &name)?.is_some())
    }

    /// Puts an entry in `fstab`, and returns "present", "new" or "change".
    #[lacks = "test match_on=auto not_change"]
    Durable "mount.set_fstab" fn set_fstab(
        _cx, name: String, device: String, fstype: String,
        opts: OneOrMany<String> = OneOrMany::default(), dump: u32 = 0, pass_num: u32 = 0,
        config: PathBuf = "/etc/fstab".into(),
    ) -> &'static str {
        table::keep(
            &config,
            &Mount { dump, pass: pass_num, ..entry(&name, device, fstype, &opts)? },
            false,
        )
    }

    /// Takes an entry out of `fstab`.
    Durable "mount.rm_fstab" fn rm_fstab(
        _cx, name: String, device: Option<String> = None, config: PathBuf = "/etc/fstab".into(),
    ) -> bool {
        table::forget(&config, &name, device.as_deref(), false).map(|_| true)
    }

    /// Mounts a device; with `mkmnt`, makes the folder first.
    #[lacks = "util=mount"]
    Durable "mount.mount" fn mount(
        cx, name: String, device: String, mkmnt: bool = false, fstype: String = "auto".into(),
        opts: OneOrMany<String> = OneOrMany::default(), user: Option<String> = None,
    ) -> bool {
        attach(cx, &entry(&name, device, fstype, &opts)?, mkmnt, user.as_deref()).map(|()| true)
    }

    /// Changes the options of a mount.
    #[lacks = "mkmnt fstype user"]
    Durable "mount.remount" fn remount(
        cx, name: String, device: String, opts: OneOrMany<String> = OneOrMany::default(),
    ) -> bool {
        reattach(cx, &entry(&name, device, "auto".into(), &opts)?, None).map(|()| true)
    }

    /// Unmounts; with `lazy`, as soon as nothing uses the place.
    #[lacks = "device util=mount"]
    Durable "mount.umount" fn umount(
        cx, name: String, user: Option<String> = None, lazy: bool = false,
    ) -> bool {
        detach(cx, &name, user.as_deref(), lazy).map(|()| true)
    }
}

states! {
    /// Mounts `device` at `name`, and with `persist` keeps it in `fstab`. It is remounted if its
    /// options change. The `extra_mount_invisible_*` arguments and `hidden_opts` name options that
    /// are never a reason to remount. An entry is tried before it is kept.
    #[lacks = "match_on=auto device_name_regex extra_mount_ignore_fs_keys \
        extra_mount_translate_options bind_mount_copy_active_opts=True"]
    #[ignores = "*"]
    "mount.mounted" fn mounted(
        step, name: String, device: String, fstype: String, mkmnt: bool = false,
        opts: OneOrMany<String> = OneOrMany::default(), dump: u32 = 0, pass_num: u32 = 0,
        config: PathBuf = "/etc/fstab".into(), persist: bool = true, mount: bool = true,
        user: Option<String> = None, extra_mount_invisible_options: Vec<String> = Vec::new(),
        extra_mount_invisible_keys: Vec<String> = Vec::new(), hidden_opts: Vec<String> = Vec::new(),
    ) {
        let wanted = Mount { dump, pass: pass_num, ..entry(&name, device, fstype, &opts)? };
        let ignored =
            [extra_mount_invisible_options, extra_mount_invisible_keys, hidden_opts].concat();
        let mut report = match table::active_at(step, &name)? {
            Some(active) => adjust(step, &wanted, &active, &ignored, user.as_deref())?,
            None if !mount => Report::unchanged(format!("{name} not mounted")),
            None if step.test => Report::pending(format!("{name} would be mounted"), Map::new()),
            None => {
                attach(step, &wanted, mkmnt, user.as_deref())?;
                Report::changed("Target was successfully mounted", map! { "mount" => true })
            }
        };
        if mkmnt && !step.test {
            make_point(&wanted)?;
        }
        if persist {
            let is_tried = report.changes.contains("mount");
            if !is_tried && let Err(error) = trial::prove(step, &config, &wanted, mount, user.as_deref()) {
                return Ok(Report::new(Some(false), error.into_message(), report.changes));
            }
            keep(step, &config, &wanted, &mut report)?;
        }
        Ok(report)
    }

    /// Unmounts `name`, if `device` or with none anything is there, and with `persist` takes it out
    /// of `fstab`.
    #[ignores = "*"]
    "mount.unmounted" fn unmounted(
        step, name: String, device: Option<String> = None, config: PathBuf = "/etc/fstab".into(),
        persist: bool = false, user: Option<String> = None,
    ) {
        let is_meant = |active: &Mount| {
            device
                .clone()
                .is_none_or(|device| Mount { device, ..active.clone() }.is_source_of(step, active))
        };
        let mut report = match table::active_at(step, &name)?.filter(is_meant) {
            None => Report::unchanged("Target was already unmounted"),
            Some(_) if step.test => Report::pending(
                format!("Mount point {name} is mounted but should not be"),
                Map::new(),
            ),
            Some(_) => {
                detach(step, &name, user.as_deref(), false)?;
                Report::changed("Target was successfully unmounted", map! { "umount" => true })
            }
        };
        if persist && table::forget(&config, &name, device.as_deref(), step.test)? {
            note(step, &mut report, "purged", "Removed target from fstab");
        }
        Ok(report)
    }

    /// Keeps an entry for the device `name` in `fstab`. With `mount`, a new entry is mounted first;
    /// any other is tried in a temporary folder. With `not_change`, any entry for the place will do.
    #[lacks = "mount_by match_on=auto"]
    #[ignores = "fs_mount"]
    "mount.fstab_present" fn fstab_present(
        step, name: String, fs_file: String, fs_vfstype: String,
        fs_mntops: OneOrMany<String> = OneOrMany::default(), fs_freq: u32 = 0, fs_passno: u32 = 0,
        config: PathBuf = "/etc/fstab".into(), mount: bool = true, not_change: bool = false,
    ) {
        let wanted = entry(&fs_file, name, fs_vfstype, &fs_mntops)?;
        if not_change && table::keep(&config, &wanted, true)? != "new" {
            return Ok(Report::unchanged(format!("{fs_file}. Entry already exists in the fstab.")));
        }
        let wanted = Mount { dump: fs_freq, pass: fs_passno, ..wanted };
        let may_be_away = || wanted.is_optional() && wanted.lacks_source(step);
        let mounts = mount && !step.test && wanted.kind != "swap" && !may_be_away();
        if mounts
            && table::keep(&config, &wanted, true)? == "new"
            && table::active_at(step, &fs_file)?.is_none()
        {
            attach(step, &wanted, false, None)?;
        } else {
            trial::prove(step, &config, &wanted, mount, None)?;
        }
        let mut report = Report::unchanged(fs_file);
        keep(step, &config, &wanted, &mut report).map(|()| report)
    }

    /// Takes the entry for the device `name` at `fs_file` out of `fstab`, and unmounts nothing.
    #[lacks = "mount_by"]
    "mount.fstab_absent" fn fstab_absent(
        step, name: String, fs_file: String, config: PathBuf = "/etc/fstab".into(),
    ) {
        if !table::forget(&config, &fs_file, Some(&name), step.test)? {
            return Ok(Report::unchanged(format!("{fs_file} is not in the fstab")));
        }
        let mut report = Report::unchanged(fs_file);
        note(step, &mut report, "removed", "Removed the entry from the fstab.");
        Ok(report)
    }

    /// Swaps on a device or a file, and with `persist` keeps it in `fstab`.
    "mount.swap" fn swap(
        step, name: String, persist: bool = true, config: PathBuf = "/etc/fstab".into(),
    ) {
        let wanted = entry("none", name.clone(), "swap".into(), &OneOrMany::default())?;
        let mut report = if table::is_swapping_on(step, &name)? {
            Report::unchanged(format!("Swap {name} already active"))
        } else if step.test {
            Report::pending(format!("Swap {name} is set to be activated"), Map::new())
        } else {
            Tool::new(step, "swapon").args(&["--", &name]).run()?;
            Report::changed(format!("Swap {name} activated"), map! { "swap" => true })
        };
        // An entry with options of its own is left as it is.
        if persist && !table::read(&config)?.iter().any(|it| it.device == name) {
            keep(step, &config, &wanted, &mut report)?;
        }
        Ok(report)
    }

    /// Remounts because a watched state has changed.
    "mount.mod_watch" fn mod_watch(
        step, name: String, sfun: String = "mounted".into(), device: String = "none".into(),
        opts: OneOrMany<String> = OneOrMany::default(), user: Option<String> = None,
    ) {
        if sfun != "mounted" || table::active_at(step, &name)?.is_none() {
            return Ok(Report::unchanged(format!(
                "{name} is not mounted, so there is nothing to remount"
            )));
        }
        if step.test {
            return Ok(Report::pending(format!("{name} would be remounted"), Map::new()));
        }
        reattach(step, &entry(&name, device, "auto".into(), &opts)?, user.as_deref())?;
        Ok(Report::unchanged(format!("{name} remounted")))
    }
}

fn entry(point: &str, device: String, kind: String, options: &OneOrMany<String>) -> Result<Mount> {
    if kind != "swap" {
        links::check(Path::new(check::absolute("the mount point", point)?))?;
    }
    if check::line("device", &device)?.is_empty() || device.starts_with(['-', '#']) {
        fail!("device must not be empty, or start with '-' or '#'");
    }
    check::word_without("fstype", &kind, "#")?;
    let mut options = machine::items(check::line("opts", &options.0.join(","))?);
    if options.is_empty() {
        options.push("defaults".into());
    }
    Ok(Mount {
        device,
        point: table::without_final_slash(point).into(),
        kind,
        options,
        dump: 0,
        pass: 0,
    })
}

fn make_point(mount: &Mount) -> Result<()> {
    if Path::new(&mount.point).exists() {
        return Ok(());
    }
    pinch_os::changes::create_dir_all(mount.point.as_ref()).doing("create", &mount.point)
}

/// A password for a CIFS share goes by the environment, where `mount.cifs` looks for it.
fn mount_tool(cx: &Cx, mount: &Mount, first: Option<&str>, user: Option<&str>) -> Tool {
    let mut tool = Tool::new(cx, "mount");
    let mut options = Vec::from_iter(first);
    for option in &mount.options {
        match option.split_once('=') {
            Some(("password" | "pass", password)) if mount.device.starts_with("//") => {
                tool.env("PASSWD", password);
            }
            // It would make `mount` succeed for a device that is not there.
            _ if option == "nofail" => {}
            _ => options.push(option),
        }
    }
    tool.user(user).option("-o", Some(&*options.join(",")).filter(|it| !it.is_empty()));
    tool
}

fn attach(cx: &Cx, mount: &Mount, make_folder: bool, user: Option<&str>) -> Result<()> {
    if make_folder {
        make_point(mount)?;
    } else if !Path::new(&mount.point).exists() {
        fail!("Mount directory is not present; set 'mkmnt: True' to have it made");
    }
    let mut tool = mount_tool(cx, mount, None, user);
    tool.args(&["-t", &mount.kind, "--", &mount.device, &mount.point]).run().map(drop)
}

fn reattach(cx: &Cx, mount: &Mount, user: Option<&str>) -> Result<()> {
    mount_tool(cx, mount, Some("remount"), user)
        .args(&["--", &mount.device, &mount.point])
        .run()
        .map(drop)
}

fn detach(cx: &Cx, point: &str, user: Option<&str>, lazy: bool) -> Result<()> {
    links::check(Path::new(check::absolute("the mount point", point)?))?;
    Tool::new(cx, "umount").user(user).flag(lazy, "-l").args(&["--", point]).run().map(drop)
}

/// Brings a place that has something mounted in line.
fn adjust(
    step: &Step,
    wanted: &Mount,
    active: &Mount,
    ignored: &[String],
    user: Option<&str>,
) -> Result<Report> {
    let missing = wanted.options_missing_from(active, ignored).join(",");
    let is_source = wanted.is_source_of(step, active);
    let reason = match is_source {
        true if missing.is_empty() => return Ok(Report::unchanged("Target was already mounted")),
        true => format!("remount because options ({missing}) changed"),
        false => format!(
            "unmount because devices don't match. Wanted: {}, current: {}",
            wanted.device, active.device
        ),
    };
    if step.test {
        return Ok(Report::pending(format!("Would force {reason}"), Map::new()));
    }
    if is_source {
        reattach(step, wanted, user)?;
    } else if wanted.lacks_source(step) {
        // What works is not taken away for what cannot.
        fail!("{} was not found, so {} stays mounted", wanted.device, active.device);
    } else {
        detach(step, &wanted.point, user, false)?;
        attach(step, wanted, false, user)
            .inspect_err(|_| drop(attach(step, active, false, user)))?;
    }
    Ok(Report::changed(
        "Target was successfully mounted",
        map! { "umount" => format!("Forced {reason}") },
    ))
}

fn keep(step: &Step, file: &Path, wanted: &Mount, report: &mut Report) -> Result<()> {
    match table::keep(file, wanted, step.test)? {
        "new" => note(step, report, "new", "Added new entry to the fstab."),
        "change" => note(step, report, "update", "Updated the entry in the fstab."),
        _ => report.comment += ". Entry already exists in the fstab.",
    }
    Ok(())
}

/// Adds a change of `fstab` to a report.
fn note(step: &Step, report: &mut Report, change: &str, done: &str) {
    report.comment += ". ";
    if step.test {
        report.result = None;
        report.comment += "The fstab must be updated.";
    } else {
        report.changes.insert("persist", change);
        report.comment += done;
    }
}
