//! A file's access control lists, as Linux keeps them in two extended attributes.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_os::changes::{Change, announce};
use pinch_os::place::{Follow, path_to};
use pinch_runtime::{Doing, Result};
use pinch_value::Sort;
use rustix::fs::{OFlags, XattrFlags, getxattr, removexattr, setxattr};
use rustix::io::Errno;

use crate::disk::path::place;
use crate::disk::replace::XATTR_BYTES;

// From linux/posix_acl.h and linux/posix_acl_xattr.h.
pub const OWNER: u16 = 0x01;
pub const USER: u16 = 0x02;
pub const OWNING_GROUP: u16 = 0x04;
pub const GROUP: u16 = 0x08;
pub const MASK: u16 = 0x10;
pub const OTHER: u16 = 0x20;
pub const NO_ID: u32 = u32::MAX;
const VERSION: [u8; 4] = [2, 0, 0, 0];
const NAMES: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

/// Whom an entry is about: its tag, and for a named user or group the id.
pub type Whom = (u16, u32);

/// The entries, each with its `rwx` bits.
#[derive(Clone, Default, PartialEq)]
pub struct List(pub Vec<(Whom, u16)>);

impl List {
    pub fn get(&self, whom: Whom) -> Option<u16> {
        self.0.iter().find(|(it, _)| *it == whom).map(|(_, bits)| *bits)
    }

    /// `None` removes the entry.
    pub fn set(&mut self, whom: Whom, bits: Option<u16>) {
        self.0.retain(|(it, _)| *it != whom);
        self.0.extend(bits.map(|bits| (whom, bits)));
        self.0.order();
    }

    /// Widens or narrows the mask to what the entries under it grant, as `setfacl` does.
    pub fn fit_mask(&mut self) {
        if self.0.iter().any(|((tag, _), _)| matches!(*tag, USER | GROUP | MASK)) {
            let masked =
                self.0.iter().filter(|((tag, _), _)| matches!(*tag, USER | OWNING_GROUP | GROUP));
            self.set((MASK, NO_ID), Some(masked.fold(0, |all, (_, bits)| all | bits)));
        }
    }

    /// The three entries that a mode can hold.
    pub fn base(&self) -> Self {
        let is_base = |((tag, _), _): &(Whom, u16)| matches!(*tag, OWNER | OWNING_GROUP | OTHER);
        Self(self.0.iter().copied().filter(is_base).collect())
    }
}

pub struct Lists {
    file: File,
    /// Where any links led.
    real: PathBuf,
    pub metadata: Metadata,
    pub access: List,
    /// What a folder's new entries inherit. It may be empty.
    pub default: List,
}

impl Lists {
    pub fn read(path: &Path, follow: Follow) -> Result<Self> {
        let place = place(path, follow)?;
        let file = place.open(OFlags::PATH, 0).doing("open", path.display())?;
        let (metadata, mut bytes) = (file.metadata()?, vec![0; XATTR_BYTES]);
        let mut read = |name| {
            let length = match getxattr(path_to(&file), name, &mut bytes[..]) {
                Err(Errno::NODATA | Errno::NOTSUP) => 0,
                other => other.doing("read the ACL of", path.display())?,
            };
            let entries = bytes[..length].get(VERSION.len()..).unwrap_or_default().as_chunks().0;
            let entry = |&[a, b, c, d, e, f, g, h]: &[u8; 8]| {
                let whom = (u16::from_le_bytes([a, b]), u32::from_le_bytes([e, f, g, h]));
                (whom, u16::from_le_bytes([c, d]))
            };
            Ok::<_, pinch_runtime::Error>(List(entries.iter().map(entry).collect()))
        };
        let (mut access, default) = (read(NAMES[0])?, read(NAMES[1])?);
        if access.0.is_empty() {
            for (tag, shift) in [(OWNER, 6), (OWNING_GROUP, 3), (OTHER, 0)] {
                access.set((tag, NO_ID), Some((metadata.mode() >> shift & 7) as u16));
            }
        }
        Ok(Self { file, real: place.path, metadata, access, default })
    }

    /// Leaves only the mode, in which the group gets no more than the mask let it have.
    pub fn wipe(&mut self) {
        let [group, mask] = [OWNING_GROUP, MASK].map(|tag| self.access.get((tag, NO_ID)));
        self.access = self.access.base();
        self.access.set((OWNING_GROUP, NO_ID), group.map(|bits| bits & mask.unwrap_or(7)));
        self.default = List::default();
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        announce(&self.real, Change::Access).doing("set the ACL of", path.display())?;
        let lists = [&self.access, &self.default].into_iter().zip(NAMES);
        for (list, name) in lists.take(1 + usize::from(self.metadata.is_dir())) {
            let mut bytes = Vec::from(VERSION);
            for ((tag, id), bits) in &list.0 {
                bytes.extend(
                    [&tag.to_le_bytes()[..], &bits.to_le_bytes(), &id.to_le_bytes()].concat(),
                );
            }
            let written = match list.0.is_empty() {
                true => removexattr(path_to(&self.file), name),
                false => setxattr(path_to(&self.file), name, &bytes, XattrFlags::empty()),
            };
            if written != Err(Errno::NODATA) {
                written.doing("set the ACL of", path.display())?;
            }
        }
        Ok(())
    }
}
