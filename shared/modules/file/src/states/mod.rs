//! The `file` states.

pub mod accumulated;
pub mod add;
mod clean;
pub mod directory;
pub mod edit;
pub mod foreseen;
mod install;
mod likeness;
pub mod managed;
pub mod patch;
pub mod paths;
pub mod recurse;
pub mod retention;
pub mod serialize;
pub mod source;
pub mod template;
pub mod tidied;

use std::path::Path;

use pinch_runtime::{Result, fail};

use crate::disk::path::parent;
use crate::disk::perms::{Mode, Perms};
use crate::disk::tree::make_folders;

/// Makes sure of the folder that a path is in. With `makedirs` it is created with those settings.
fn provide_parent(path: &Path, makedirs: Option<&Perms>) -> Result<()> {
    match (parent(path), makedirs) {
        (folder, _) if folder.is_dir() => Ok(()),
        (folder, Some(perms)) => make_folders(folder, perms),
        (folder, None) => {
            fail!("Parent directory not present: create {} or set makedirs: True", folder.display())
        }
    }
}

/// The mode for a file's new folders: whoever may use the file may enter them.
fn folder_mode(file: Mode) -> Mode {
    let classes = [0o700, 0o070, 0o007].into_iter().filter(|class| file.0 & class != 0);
    Mode(classes.fold(file.0 & 0o777, |mode, class| mode | class & 0o111))
}
