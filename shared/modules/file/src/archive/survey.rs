//! Compares an archive with the folder that it is for, and checks it, before anything is written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pinch_runtime::{Doing, Result, fail};

use super::member::{Kind, path_from};
use super::read::Archive;
use super::unpack::check_link;
use crate::disk::path::{lstat, parent};
use crate::limits::ARCHIVE_LISTING_BYTES;

const FILE: u8 = b'f';
const FOLDER: u8 = b'd';
const LINK: u8 = b'l';

#[derive(Default)]
pub struct Survey {
    /// The first component of every member.
    pub top_level: BTreeSet<PathBuf>,
    has_top_level_file: bool,
    top_level_links: usize,
    /// Its one top folder is `.`.
    is_dotted: bool,
    is_incomplete: bool,
    /// Members, and folders that they lie in, in whose place there is something of another type.
    pub obstructed: BTreeSet<PathBuf>,
    /// Each member as the letter of its kind, its path and a NUL, unless there are too many.
    pub listing: Option<Vec<u8>>,
}

impl Survey {
    pub fn new(archive: &Archive<'_>, folder: &Path) -> Result<Self> {
        let (mut survey, mut listing) = (Self::default(), Some(Vec::new()));
        survey.is_dotted = archive.each_member(&mut |member, _| {
            let (path, depth) = (&member.path, member.path.iter().count() - 1);
            let kind = match &member.kind {
                Kind::Special => fail!("{path:?} is a device or a pipe, which is never extracted"),
                Kind::Symlink(target) => {
                    check_link(folder, depth, target).doing("extract", format_args!("{path:?}"))?;
                    LINK
                }
                Kind::File | Kind::HardLink(_) => FILE,
                Kind::Folder => FOLDER,
            };
            survey.top_level_links += usize::from(depth == 0 && kind == LINK);
            survey.has_top_level_file |= depth == 0 && kind == FILE;
            if let Some(bytes) = &mut listing {
                bytes.extend([&[kind], path.as_os_str().as_encoded_bytes(), &[0]].concat());
            }
            listing.take_if(|bytes| bytes.len() > ARCHIVE_LISTING_BYTES);
            survey.look_for(kind, path, folder)
        })?;
        if survey.top_level.is_empty() {
            fail!("the archive has no files to extract");
        }
        Ok(Self { listing, ..survey })
    }

    /// From the `listing` of an earlier survey, without the archive.
    pub fn of_listing(listing: &[u8], folder: &Path) -> Result<Self> {
        let mut survey = Self { is_incomplete: listing.is_empty(), ..Self::default() };
        for (kind, path) in listing.split(|byte| *byte == 0).filter_map(<[u8]>::split_first) {
            survey.look_for(*kind, &path_from(path), folder)?;
        }
        Ok(survey)
    }

    fn look_for(&mut self, kind: u8, path: &Path, folder: &Path) -> Result<()> {
        self.top_level.extend(path.iter().next().map(PathBuf::from));
        let place = folder.join(path);
        let Some(there) = lstat(&place)? else {
            self.is_incomplete = true;
            // An archive need not list the folders that its members lie in.
            let nearest = path.ancestors().skip(1).find(|it| folder.join(it).exists());
            self.obstructed.extend(nearest.filter(|it| !folder.join(it).is_dir()).map(Into::into));
            return Ok(());
        };
        let fits = match kind {
            // Such as /lib, a link to /usr/lib.
            FOLDER => place.is_dir(),
            LINK => there.is_symlink(),
            _ => there.is_file(),
        };
        // Of two members with one name, the later stays.
        if fits {
            self.obstructed.remove(path);
        } else {
            self.obstructed.insert(path.into());
        }
        Ok(())
    }

    pub fn is_in_place(&self) -> bool {
        !self.is_incomplete && self.obstructed.is_empty()
    }

    pub fn has_one_top_folder(&self) -> bool {
        self.is_dotted
            || !self.has_top_level_file && self.top_level.len() <= 1 + self.top_level_links
    }
}

/// Whether a member's place is really in the folder, and not behind a link that leads out of it.
pub fn is_inside(folder: &Path, member: &Path) -> Result<bool> {
    Ok(parent(&folder.join(member)).canonicalize()?.starts_with(folder.canonicalize()?))
}
