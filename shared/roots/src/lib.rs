//! File roots: environments, manifests and hashes.
//!
//! [`Roots`] finds and lists files beneath the folders of `file_roots` or `pillar_roots`. A master
//! answers agents from it with [`Roots::serve`]; a masterless agent reads it directly.

mod digest;
mod hashes;
mod history;
mod label_groups;
pub mod limits;
mod manifest;
mod roots;
mod serve;
mod source;
mod view;
mod walk;

pub use digest::{Digest, Hasher};
pub use manifest::{Entries, Entry, Info, Listing, Manifest};
pub use roots::{Roots, glob_paths, normal_path, sls_names};
pub use serve::Served;
pub use source::{Finder, Source};
