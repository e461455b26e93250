//! Reading and editing text files as people save them.
//!
//! Editors see plain lines. A byte order mark, CRLF line ends and bytes that are not UTF-8 are put
//! back when the file is written.

mod bytes;
mod file;
mod lines;
mod save;

pub use bytes::{decode, encode};
pub use file::TextFile;
#[cfg(feature = "states")]
pub(crate) use file::{BOM, Cursor};
pub use lines::{Line, Lines, Writer};
pub(crate) use pinch_os::place::open_regular;
pub use save::Save;
