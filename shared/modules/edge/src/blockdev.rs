//! Makes file systems.

use std::fs::File;

use pinch_runtime::{Cx, Doing, Report, Result, fail, states};
use pinch_system::tool::Tool;
use pinch_system::{check, links};
use pinch_value::map;

states! {
    /// Gives the device `name` a file system, unless it has one of that type. A device that holds
    /// another, or a partition table, is formatted only with `force`. `inode_size` is as in Salt:
    /// bytes for each inode on ext, and an inode's size on XFS. `fat` is 12, 16 or 32.
    #[ignores = "*"]
    "blockdev.formatted" fn formatted(
        step, name: String, fs_type: String = "ext4".into(), force: bool = false,
        inode_size: Option<u32> = None, lazy_itable_init: Option<bool> = None,
        fat: Option<u32> = None,
    ) {
        let path = std::path::Path::new(check::absolute("name", &name)?);
        let program = format!("mkfs.{}", check::word_without("fs_type", &fs_type, "/")?);
        let wanted = if matches!(&*fs_type, "fat" | "msdos") { "vfat" } else { &fs_type };
        links::check(path)?;
        // In a test run, an earlier state may bring it.
        let old = if step.test && !path.exists() { String::new() } else { contents(step, &name)? };
        if old == wanted {
            return Ok(Report::unchanged(format!("{name} already formatted with {fs_type}")));
        }
        if !old.is_empty() && !force {
            fail!("{name} holds {old}; set 'force: True' to destroy it");
        }
        let changes = map! { "new" => &fs_type, "old" => &old };
        if step.test {
            return Ok(Report::pending(format!("Changes to {name} will be applied"), changes));
        }
        let mut mkfs = Tool::new(step, &program);
        let is_ext = fs_type.starts_with("ext");
        if is_ext {
            let lazy = lazy_itable_init.map(|it| format!("lazy_itable_init={}", u8::from(it)));
            mkfs.option("-i", inode_size.map(|it| it.to_string()).as_deref());
            mkfs.option("-E", lazy.as_deref()).flag(force, "-F");
        }
        mkfs.option("-i", inode_size.filter(|_| fs_type == "xfs").map(|it| format!("size={it}")).as_deref());
        mkfs.option("-F", fat.filter(|_| wanted == "vfat").map(|it| it.to_string()).as_deref());
        mkfs.flag(force && matches!(wanted, "xfs" | "btrfs" | "f2fs"), "-f").shelter().arg(&name).run()?;
        if contents(step, &name)? != wanted {
            fail!("Failed to format {name}");
        }
        Ok(Report::changed(format!("{name} has been formatted with {fs_type}"), changes))
    }
}

/// The type of a device's file system or partition table; empty only if it surely has none.
fn contents(cx: &Cx, device: &str) -> Result<String> {
    // blkid says the same of a device that it cannot read as of an empty one.
    File::open(device)
        .and_then(|mut it| std::io::Read::read_exact(&mut it, &mut [0; 512]))
        .doing("read", device)?;
    let said = Tool::new(cx, "blkid").args(&["-p", device]).output()?;
    if !matches!(said.code, 0 | 2) {
        fail!("cannot tell what {device} holds: {}", said.stderr.trim());
    }
    // BusyBox's lists every device.
    let line = said.stdout.lines().find_map(|it| it.strip_prefix(device)?.strip_prefix(':'));
    let field = |key| line?.split_once(key)?.1.split('"').next();
    let table = field(" PTTYPE=\"").map(|kind| format!("a {kind} partition table"));
    Ok(field(" TYPE=\"").map(Into::into).or(table).unwrap_or_default())
}
