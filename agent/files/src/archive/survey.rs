//! Compares an archive with the folder that it is for, and checks it, before anything is written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinch_runtime::{Doing, Result, fail};

use super::member::Kind;
use super::read::Archive;
use super::unpack::check_link;
use crate::disk::path::{lstat, parent};

#[derive(Default)]
pub struct Survey {
    /// The first component of every member.
    pub top_level: BTreeSet<PathBuf>,
    has_top_level_file: bool,
    top_level_links: usize,
    pub is_incomplete: bool,
    /// Members in whose place there is something of another type.
    pub obstructed: BTreeSet<PathBuf>,
}

impl Survey {
    pub fn new(archive: &Archive<'_>, folder: &Path) -> Result<Self> {
        let mut survey = Self::default();
        archive.each_member(&mut |member, _| {
            let (path, depth) = (&member.path, member.path.iter().count() - 1);
            match &member.kind {
                Kind::Special => fail!("{path:?} is a device or a pipe, which is never extracted"),
                Kind::Symlink(target) => {
                    check_link(folder, depth, target).doing("extract", format_args!("{path:?}"))?;
                    survey.top_level_links += usize::from(depth == 0);
                }
                Kind::File | Kind::HardLink(_) => survey.has_top_level_file |= depth == 0,
                Kind::Folder => {}
            }
            survey.top_level.extend(path.iter().next().map(PathBuf::from));
            let place = folder.join(path);
            let Some(there) = lstat(&place)? else {
                survey.is_incomplete = true;
                return Ok(());
            };
            let fits = match member.kind {
                // Such as /lib, a link to /usr/lib.
                Kind::Folder => place.is_dir(),
                Kind::Symlink(_) => there.is_symlink(),
                _ => there.is_file(),
            };
            if !fits {
                survey.obstructed.insert(member.path);
            }
            Ok(())
        })?;
        if survey.top_level.is_empty() {
            fail!("the archive has no files to extract");
        }
        Ok(survey)
    }

    pub fn has_one_top_folder(&self) -> bool {
        !self.has_top_level_file && self.top_level.len() <= 1 + self.top_level_links
    }
}

/// Whether a member's place is really in the folder, and not behind a link that leads out of it.
pub fn is_inside(folder: &Path, member: &Path) -> Result<bool> {
    Ok(parent(&folder.join(member)).canonicalize()?.starts_with(folder.canonicalize()?))
}
