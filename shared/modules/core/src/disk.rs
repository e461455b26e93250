//! How full the mounted file systems are, as `df` would say.

use pinch_runtime::{Doing, Error, Rest, Result, functions};
use pinch_value::{Map, Sort, Value, map};
use rustix::fs::{StatVfs, statvfs};

functions! {
    /// The size and use of each file system, in KiB. `args=a` adds empty and repeated ones.
    Volatile "disk.usage" fn usage(_cx, args: String = String::new()) -> Map {
        let describe = |(mount, sizes): (Mount, StatVfs)| {
            let kibibytes = |blocks: u64| blocks.saturating_mul(sizes.f_frsize).div_ceil(1024).to_string();
            let entry = map! {
                "filesystem" => mount.source,
                "1K-blocks" => kibibytes(sizes.f_blocks),
                "used" => kibibytes(sizes.f_blocks.saturating_sub(sizes.f_bfree)),
                "available" => kibibytes(sizes.f_bavail),
                "capacity" => capacity(&sizes),
            };
            (mount.point, entry)
        };
        Ok(measured(&args)?.into_iter().map(describe).collect())
    }

    /// The inodes of each file system. `args=a` adds empty and repeated ones.
    Volatile "disk.inodeusage" fn inodeusage(_cx, args: String = String::new()) -> Map {
        let describe = |(mount, sizes): (Mount, StatVfs)| {
            let used = sizes.f_files.saturating_sub(sizes.f_ffree);
            let entry = map! {
                "inodes" => sizes.f_files.to_string(),
                "used" => used.to_string(),
                "free" => sizes.f_ffree.to_string(),
                "use" => share(used, sizes.f_ffree),
                "filesystem" => mount.source,
            };
            (mount.point, entry)
        };
        Ok(measured(&args)?.into_iter().map(describe).collect())
    }

    /// How full each file system is, or the one mounted at `args`.
    Volatile "disk.percent" fn percent(_cx, args: Option<String> = None) -> Value {
        let Some(point) = args else {
            let all = measured("")?.into_iter().map(|(mount, sizes)| (mount.point, capacity(&sizes)));
            return Ok(all.collect::<Map>().into());
        };
        if !mounts()?.iter().any(|mount| mount.point == point) {
            return Ok(Map::new().into());
        }
        Ok(capacity(&statvfs(&point).doing("measure", &point)?).into())
    }

    /// The `total` and `available` bytes at each path, or on each file system whose type matches a
    /// glob such as `ext?`; of all file systems if nothing is named.
    Volatile "status.diskusage" fn diskusage(_cx, args: Rest) -> Map {
        let bytes = |sizes: StatVfs| {
            let bytes = |blocks: u64| blocks.saturating_mul(sizes.f_frsize);
            map! { "available" => bytes(sizes.f_bavail), "total" => bytes(sizes.f_blocks) }
        };
        let (paths, kinds): (Vec<_>, Vec<_>) =
            args.0.iter().map(Value::to_string).partition(|arg| arg.starts_with('/'));
        let mut usage = Map::new();
        for path in paths {
            usage.insert(&path, bytes(statvfs(&path).doing("measure", &path)?));
        }
        for mount in mounts()? {
            if args.0.is_empty() || kinds.iter().any(|glob| pinch_pattern::glob(glob, &mount.kind)) {
                usage.extend(statvfs(&mount.point).ok().map(|sizes| (&mount.point, bytes(sizes))));
            }
        }
        Ok(usage)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Mount {
    /// `major:minor`.
    device: String,
    pub point: String,
    pub kind: String,
    pub source: String,
    pub options: String,
}

pub(crate) fn mounts() -> Result<Vec<Mount>> {
    let table = crate::kernel::read("/proc/self/mountinfo")?;
    // Measuring an automount would mount it.
    Ok(table.lines().filter_map(mount).filter(|mount| mount.kind != "autofs").collect())
}

fn mount(line: &str) -> Option<Mount> {
    let (place, origin) = line.split_once(" - ")?;
    let (mut place, mut origin) = (place.split(' '), origin.split(' '));
    let unescape = |field: &str| {
        let blanks = field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n");
        blanks.replace("\\134", "\\")
    };
    Some(Mount {
        device: place.nth(2)?.into(),
        point: unescape(place.nth(1)?),
        options: place.next()?.into(),
        kind: origin.next()?.into(),
        source: unescape(origin.next()?),
    })
}

/// Unless all are wanted, each file system that has a size, at its shortest mount point.
fn measured(flags: &str) -> Result<Vec<(Mount, StatVfs)>> {
    let all = match flags {
        "" => false,
        "a" => true,
        _ => return Err(Error::invalid("the only flag in args is a")),
    };
    let mut mounts = mounts()?;
    if !all {
        mounts.order_by(|a, b| (&a.device, a.point.len()).cmp(&(&b.device, b.point.len())));
        mounts.dedup_by(|longer, first| longer.device == first.device);
    }
    let sized =
        mounts.into_iter().filter_map(|mount| statvfs(&mount.point).ok().map(|it| (mount, it)));
    Ok(sized.filter(|(_, sizes)| all || sizes.f_blocks > 0).collect())
}

/// Blocks kept for root count as neither used nor available.
fn capacity(sizes: &StatVfs) -> String {
    share(sizes.f_blocks.saturating_sub(sizes.f_bfree), sizes.f_bavail)
}

fn share(used: u64, free: u64) -> String {
    match used.saturating_add(free) {
        0 => "-".into(),
        total => format!("{}%", used.saturating_mul(100).div_ceil(total)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_may_hold_blanks_and_backslashes() {
        let found =
            mount(r"36 35 8:1 / /media/my\040disk\134040 rw shared:1 - vfat /dev/sda1 rw").unwrap();
        assert_eq!(
            [found.device, found.point, found.source],
            ["8:1", r"/media/my disk\040", "/dev/sda1"]
        );
    }

    #[test]
    fn a_share_is_rounded_up() {
        assert_eq!(
            [share(1, 999), share(0, 5), share(5, 0), share(0, 0)],
            ["1%", "0%", "100%", "-"]
        );
    }
}
