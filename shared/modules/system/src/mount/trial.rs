//! Tries an entry before it goes into `fstab`: one that does not mount stops the next boot.

use std::fs;
use std::path::Path;

use pinch_runtime::{Doing, Error, Result, Step, fail};

use super::table::{self, Mount};
use super::{attach, detach, reattach};
use crate::{machine, source};

/// Options that never reach a file system, or that every one takes.
const HARMLESS: [&str; 16] = [
    "loop",
    "defaults",
    "nofail",
    "auto",
    "noauto",
    "_netdev",
    "user",
    "users",
    "nouser",
    "rw",
    "ro",
    "nosuid",
    "nodev",
    "noexec",
    "noatime",
    "nodiratime",
];

/// Fails unless `wanted` mounts, or cannot be tried and would not hold up a boot. `may_mount` is
/// false where the state has said that the device need not be there.
pub fn prove(
    step: &Step,
    file: &Path,
    wanted: &Mount,
    may_mount: bool,
    user: Option<&str>,
) -> Result<()> {
    if step.test || wanted.kind == "swap" || table::keep(file, wanted, true)? == "present" {
        return Ok(());
    }
    let is_optional = wanted.is_optional();
    let active = table::active_at(step, &wanted.point)?.filter(|it| wanted.is_source_of(step, it));
    let tried = match &active {
        // A bind takes no options of its own, and unmounting a copy could unmount the original.
        _ if wanted.is_bind() && !wanted.lacks_source(step) => Ok(()),
        Some(active) => beside_active(step, wanted, active, is_optional, user),
        None if !may_mount && (is_optional || wanted.is_remote()) => Ok(()),
        None if wanted.lacks_source(step) => {
            // No boot reads another file.
            if is_optional || !may_mount && file != machine::path(step, "/etc/fstab") {
                return Ok(());
            }
            Err(Error::failed("its device was not found; add the option nofail"))
        }
        None => elsewhere(step, wanted, user),
    };
    tried.or_else(|why| {
        fail!("The entry for {} could stop a boot, and is not kept: {why}", wanted.point)
    })
}

fn beside_active(
    step: &Step,
    wanted: &Mount,
    active: &Mount,
    is_optional: bool,
    user: Option<&str>,
) -> Result<()> {
    let is_harmless =
        |it: &str| HARMLESS.contains(&it) || it.starts_with("x-") || it.starts_with("comment=");
    let mut untried = wanted.options.clone();
    untried.retain(|it| !is_harmless(it) && !active.options.contains(it));
    let is_exclusive = active.kind == "fuseblk" || active.kind == "overlay";
    if untried.is_empty() && (is_exclusive || [&active.kind, "auto"].contains(&&*wanted.kind)) {
        return Ok(());
    }
    if is_exclusive {
        return match is_optional {
            true => Ok(()),
            false => fail!("it cannot be tried while it is mounted; add the option nofail"),
        };
    }
    let mut second = wanted.clone();
    if active.device.starts_with("/dev/") {
        // A second mount of a disk shares the first one's options, and may not read its own.
        let options = [active.options.clone(), untried].concat();
        let remounted = reattach(step, &Mount { options, ..wanted.clone() }, user);
        remounted.or_else(|error| if is_optional { Ok(()) } else { Err(error) })?;
        second.options.extend(active.options.iter().find(|it| *it == "ro" || *it == "rw").cloned());
    }
    elsewhere(step, &second, user)
}

/// Mounts in a new folder, and unmounts again.
fn elsewhere(step: &Step, wanted: &Mount, user: Option<&str>) -> Result<()> {
    let folder = source::private_folder()?;
    let point = folder.join("trial");
    fs::create_dir(&point).doing("create", point.display())?;
    let trial = Mount { point: point.display().to_string(), ..wanted.clone() };
    let tried =
        attach(step, &trial, false, user).and_then(|()| detach(step, &trial.point, user, true));
    // Never with its contents: they are the device's own if it could not be unmounted.
    let _ = fs::remove_dir(point).and_then(|()| fs::remove_dir(folder));
    tried
}
