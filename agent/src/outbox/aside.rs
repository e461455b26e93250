//! Keeps damaged files for a person to look at, since what they held cannot be had again.

use super::Disk;
use crate::limits::SET_ASIDE_FILES;

/// Ends the name of a file that is set aside.
pub const ASIDE_SUFFIX: &str = ".damaged";

/// A name to set a file aside under. At the bound, another such file makes way for it.
pub fn name_for(disk: &impl Disk, name: &str) -> String {
    let mut kept = disk.names().unwrap_or_default();
    kept.retain(|other| other.ends_with(ASIDE_SUFFIX));
    if kept.len() >= SET_ASIDE_FILES
        && let Some(first) = kept.iter().min()
    {
        log::warn!("{first} is removed, since too many damaged files are kept");
        let _ = disk.remove(first);
    }
    let mut aside = format!("{name}{ASIDE_SUFFIX}");
    for number in 1.. {
        if !kept.contains(&aside) {
            break;
        }
        aside = format!("{name}.{number}{ASIDE_SUFFIX}");
    }
    aside
}

/// Tells the log and the master of damage, and where the file is kept.
pub fn report(what: &str, kept: std::io::Result<String>) {
    pinch_os::notice::raise(match kept {
        Ok(name) => format!("{what}; the file is kept as {name}"),
        Err(error) => format!("{what}; the file cannot be set aside: {error}"),
    });
}

/// Moves a damaged file out of use, and reports that. False if it is still in its place.
pub fn set_aside(disk: &impl Disk, name: &str, what: &str) -> bool {
    let aside = name_for(disk, name);
    let moved = disk.rename(name, &aside).map(|()| aside);
    let is_moved = moved.is_ok();
    report(what, moved);
    is_moved
}
