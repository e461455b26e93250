//! State and pillar trees that come from git: Salt's `gitfs` and `git_pillar`.
//!
//! [`Remote::update`] fetches with the `git` command and writes each commit that is served as a
//! plain folder, which never changes afterwards. Readers only look at the [`Snapshot`] that names
//! those folders, so they need no git, no network and no lock, and a failed update changes nothing.
//!
//! Each remote has a folder in `cachedir/git`:
//!
//! | Name | Holds |
//! |---|---|
//! | `repository` | the bare repository |
//! | `blobs` | each file's contents once, by git's name for them |
//! | `trees` | the folders that are served, made of hard links to the blobs |
//! | `snapshot` | which tree serves which environment, and why the last update failed |

mod access;
mod command;
mod layout;
pub mod limits;
mod remote;
mod roots;
mod snapshot;
mod trees;
mod update;

pub use remote::{Purpose, Remote, Remotes};
pub use roots::{PillarLayout, PillarTree, file_roots, with_file_roots};
pub use snapshot::{Revision, Snapshot, Tree};
pub use update::Care;
