//! The tables of mounts: `fstab`, and the kernel's own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_runtime::{Cx, Result};
use pinch_value::{Map, Value, map};

use crate::machine;
use crate::tool::Tool;

/// White space and backslashes are written in octal.
const ESCAPES: [(&str, &str); 4] =
    [("\\", "\\134"), (" ", "\\040"), ("\t", "\\011"), ("\n", "\\012")];

fn unescape(field: &str) -> String {
    ESCAPES.iter().rev().fold(field.into(), |text, (plain, code)| text.replace(code, plain))
}

fn escape(field: &str) -> String {
    ESCAPES.iter().fold(field.into(), |text, (plain, code)| text.replace(plain, code))
}

/// A line of either table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mount {
    pub device: String,
    pub point: String,
    pub kind: String,
    pub options: Vec<String>,
    pub dump: u32,
    pub pass: u32,
}

pub fn without_final_slash(point: &str) -> &str {
    Some(point.trim_end_matches('/')).filter(|it| !it.is_empty()).unwrap_or(point)
}

impl Mount {
    pub fn parse(line: &str) -> Option<Self> {
        let mut fields =
            line.split_ascii_whitespace().take_while(|it| !it.starts_with('#')).map(unescape);
        Some(Self {
            device: fields.next()?,
            point: without_final_slash(&fields.next()?).into(),
            kind: fields.next()?,
            options: machine::items(&fields.next().unwrap_or_else(|| "defaults".into())),
            dump: fields.next().and_then(|it| it.parse().ok()).unwrap_or(0),
            pass: fields.next().and_then(|it| it.parse().ok()).unwrap_or(0),
        })
    }

    pub fn line(&self) -> String {
        let fields = [&self.device, &self.point, &self.kind, &self.options.join(",")];
        let [device, point, kind, options] = fields.map(|it| escape(it));
        format!("{device}\t\t{point}\t{kind}\t{options}\t{} {}", self.dump, self.pass)
    }

    pub fn is_bind(&self) -> bool {
        self.options.iter().any(|it| it == "bind" || it == "rbind")
    }

    /// Whether a boot goes on without it.
    pub fn is_optional(&self) -> bool {
        self.options.iter().any(|it| it == "nofail" || it == "noauto")
    }

    pub fn is_remote(&self) -> bool {
        self.device.contains(":/") || self.device.starts_with("//")
    }

    /// Whether a line of `fstab` is for the same place. Swap has no place, and goes by its device.
    pub fn takes_place_of(&self, line: &str) -> bool {
        Self::parse(line).is_some_and(|old| match self.kind.as_str() {
            "swap" => old.device == self.device,
            _ => old.point == self.point,
        })
    }

    /// Whether the device, or the folder to bind, is not on this machine.
    pub fn lacks_source(&self, cx: &Cx) -> bool {
        let is_local = self.is_bind() || self.device.starts_with("/dev/") || is_tag(&self.device);
        is_local && !real_device(cx, &self.device).exists()
    }

    /// Whether what is mounted comes from this device.
    pub fn is_source_of(&self, cx: &Cx, active: &Self) -> bool {
        if self.is_bind() {
            let identity = |path: &str| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
            return identity(&self.device) == identity(&active.point);
        }
        let wanted = real_device(cx, &self.device);
        // A name that is no file, as for tmpfs or FUSE, is whatever the file system says it is.
        if !wanted.exists() {
            let is_block = self.device.starts_with("/dev/") || self.device.contains('=');
            return active.kind.starts_with("fuse")
                || without_final_slash(&self.device) == without_final_slash(&active.device)
                || !self.is_remote() && !is_block && self.kind == active.kind;
        }
        let loop_file = active
            .device
            .strip_prefix("/dev/")
            .map(|it| format!("/sys/block/{it}/loop/backing_file"));
        let number =
            |path: &Path, of: fn(&fs::Metadata) -> u64| fs::metadata(path).ok().map(|it| of(&it));
        let backing = loop_file.and_then(|it| fs::read_to_string(it).ok()).unwrap_or_default();
        // The kernel may call the device `/dev/root`, but its number is the same.
        let mounted = number(Path::new(&active.point), MetadataExt::dev);
        wanted == real_device(cx, &active.device)
            || wanted == Path::new(backing.trim_end())
            || number(&wanted, MetadataExt::rdev) == mounted
    }

    /// The wanted options that are not in force. Only those that the kernel always shows, and
    /// shows as they were given, are looked at; others would differ for ever.
    pub fn options_missing_from(&self, active: &Self, ignored: &[String]) -> Vec<String> {
        const FLAGS: [(&str, &str); 7] = [
            ("ro", "rw"),
            ("nosuid", "suid"),
            ("nodev", "dev"),
            ("noexec", "exec"),
            ("noatime", "atime"),
            ("nodiratime", "diratime"),
            ("sync", "async"),
        ];
        let is_shown = |option: &str| active.options.iter().any(|it| it == option);
        let is_missing = |option: &&String| match option.split_once('=') {
            _ if ignored.iter().any(|it| it == *option || option.split('=').next() == Some(it)) => {
                false
            }
            Some(("size", size)) if active.kind == "tmpfs" => {
                let shown =
                    active.options.iter().find_map(|it| kibibytes(it.strip_prefix("size=")?));
                // The kernel rounds up to a page, which is at most 64 KiB.
                kibibytes(size)
                    .zip(shown)
                    .is_some_and(|(wanted, shown)| wanted.abs_diff(shown) >= 64)
            }
            _ => FLAGS
                .iter()
                .any(|(on, off)| option == on && !is_shown(on) || option == off && is_shown(on)),
        };
        self.options.iter().filter(is_missing).cloned().collect()
    }
}

fn kibibytes(size: &str) -> Option<u64> {
    let digits = size.trim_end_matches(char::is_alphabetic);
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|it| size[digits.len()..].eq_ignore_ascii_case(it))?;
    Some(digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))? / 1024)
}

fn is_tag(device: &str) -> bool {
    !device.starts_with(['/', '-']) && device.contains('=')
}

/// The file that a device's name, or its `UUID=` or `LABEL=`, stands for.
pub fn real_device(cx: &Cx, device: &str) -> PathBuf {
    let ask = || Tool::new(cx, "findfs").arg(device).answer().ok().flatten();
    let found = is_tag(device).then(ask).flatten();
    let name = found.as_deref().unwrap_or(device);
    if name.starts_with('/') {
        fs::canonicalize(name).unwrap_or_else(|_| name.into())
    } else {
        PathBuf::new()
    }
}

/// A device's `uuid` or `label`, from the links that udev keeps.
pub fn tag_of(cx: &Cx, device: &str, kind: &str) -> Option<String> {
    let (folder, real) =
        (machine::path(cx, &format!("/dev/disk/by-{kind}")), fs::canonicalize(device).ok()?);
    machine::names_in(&folder)
        .into_iter()
        .find(|tag| fs::canonicalize(folder.join(tag)).is_ok_and(|it| it == real))
}

pub fn read(file: &Path) -> Result<Vec<Mount>> {
    Ok(machine::read(file)?.lines().filter_map(Mount::parse).collect())
}

pub fn active(cx: &Cx) -> Result<Vec<Mount>> {
    read(&machine::path(cx, "/proc/self/mounts"))
}

/// What `mountinfo` adds to [`active`], by place. See proc_pid_mountinfo(5).
pub fn details(cx: &Cx) -> Result<Map> {
    let entry = |line: &str| {
        let fields: Vec<_> = line.split(' ').collect();
        let [id, parent, numbers, root, point, .., of_device] = fields[..] else { return None };
        let (major, minor) = numbers.split_once(':')?;
        let about = map! {
            "mountid" => id, "parentid" => parent, "major" => major, "minor" => minor,
            "root" => unescape(root), "superopts" => of_device.split(',').collect::<Value>(),
        };
        Some((unescape(point), about))
    };
    Ok(machine::read(&machine::path(cx, "/proc/self/mountinfo"))?
        .lines()
        .filter_map(entry)
        .collect())
}

/// What is mounted at a place; the top one, if there are several.
pub fn active_at(cx: &Cx, point: &str) -> Result<Option<Mount>> {
    let real = fs::canonicalize(point).unwrap_or_else(|_| point.into());
    Ok(active(cx)?.into_iter().rfind(|it| Path::new(&it.point) == real))
}

pub fn is_swapping_on(cx: &Cx, device: &str) -> Result<bool> {
    let (swaps, real) =
        (machine::read(&machine::path(cx, "/proc/swaps"))?, real_device(cx, device));
    Ok(swaps
        .lines()
        .filter_map(|it| it.split_whitespace().next())
        .any(|it| Path::new(&unescape(it)) == real))
}

/// Puts a mount in `fstab`, and returns "present", "new" or "change".
pub fn keep(file: &Path, mount: &Mount, dry_run: bool) -> Result<&'static str> {
    let mut lines = machine::read_lines(file)?;
    let ordered = |it: Mount| Mount { options: machine::sorted(it.options), ..it };
    let old: Vec<_> = lines
        .iter()
        .filter(|it| mount.takes_place_of(it))
        .filter_map(|it| Mount::parse(it))
        .collect();
    if old.iter().any(|it| ordered(it.clone()) == ordered(mount.clone())) {
        return Ok("present");
    }
    if !dry_run {
        machine::set_line(&mut lines, &|it| mount.takes_place_of(it), Some(mount.line()));
        machine::write_lines(file, &lines)?;
    }
    Ok(if old.is_empty() { "new" } else { "change" })
}

/// Takes a place out of `fstab`, and returns whether it was there.
pub fn forget(file: &Path, point: &str, device: Option<&str>, dry_run: bool) -> Result<bool> {
    let mut lines = machine::read_lines(file)?;
    let is_it = |it: Mount| {
        it.point == without_final_slash(point) && device.is_none_or(|device| device == it.device)
    };
    let found = machine::set_line(&mut lines, &|line| Mount::parse(line).is_some_and(is_it), None);
    if found && !dry_run {
        machine::write_lines(file, &lines)?;
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_stays_one_field_of_one_line() {
        let pieces = ["a", " ", "\t", "\n", "\\", "040", "134", "#"];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let point: String =
                ["/"].into_iter().chain((0..5).map(|_| pieces[random.usize(..8)])).collect();
            let mount = Mount { point, ..Mount::parse("/dev/a /b ext4").unwrap() };
            assert_eq!(mount.line().lines().count(), 1);
            assert_eq!(Mount::parse(&mount.line()), Some(mount));
        }
    }

    #[test]
    fn only_options_that_the_kernel_shows_can_be_missing() {
        let active = Mount::parse("t /m tmpfs rw,nodev,size=1024k").unwrap();
        let missing = |options| {
            Mount::parse(&format!("t /m tmpfs {options}"))
                .unwrap()
                .options_missing_from(&active, &[])
        };
        assert!(missing("defaults,nofail,x-systemd.automount,size=1M,exec,nodev").is_empty());
        assert_eq!(missing("ro,dev,size=2m"), ["ro", "dev", "size=2m"]);
    }
}
