//! Bounds on files, edits and archives.

/// The buffer that a file of any size is read and written through.
pub const BUFFER_BYTES: usize = 64 * 1024;

// Subject: Files and archives on a device
/// One line, for the functions that edit a file line by line. A file with a longer line is refused.
pub const LINE_BYTES: usize = 4 * 1024 * 1024;

// Subject: Files and archives on a device
/// A file that a `file` function or state needs in memory at once: a template, an INI file, or one
/// that a pattern is run over as a whole. A larger one is refused.
pub const WHOLE_FILE_BYTES: usize = 32 * 1024 * 1024;

// Subject: Files and archives on a device
/// Each side of a diff. Past it the change is still made, and reported in one line.
pub const DIFF_INPUT_BYTES: usize = 512 * 1024;

// Subject: Files and archives on a device
/// Lines added and removed that a diff searches for. Past it, everything from the first changed
/// line to the last is shown as replaced.
pub const DIFF_EDITS: usize = 512;

// Subject: Files and archives on a device
/// The text of a diff. A longer one is cut, and says so.
pub const DIFF_BYTES: usize = 128 * 1024;

// Subject: Files and archives on a device
/// Folders inside one another. A walk that goes deeper fails.
pub const TREE_DEPTH: usize = 256;

// Subject: Files and archives on a device
/// Paths that one state lists in its changes. It works on the rest too.
pub const LISTED_PATHS: usize = 10_000;

// Subject: Files and archives on a device
/// Results of one `file.find`, or backups under one retention schedule, which are sorted in memory.
/// More is an error.
pub const FOUND_PATHS: usize = 200_000;

// Subject: Files and archives on a device
/// The long names, extended headers or map of holes of one member of a tar archive. More is refused.
pub const TAR_HEADER_BYTES: u64 = 1024 * 1024;

// Subject: Files and archives on a device
/// A sparse file in an archive, with its holes, which take no room but do take time. A larger one
/// is refused.
pub const SPARSE_FILE_BYTES: u64 = 256 * 1024 * 1024 * 1024;

// Subject: Files and archives on a device
/// Members of one archive. One with more is refused before anything is extracted.
pub const ARCHIVE_MEMBERS: usize = 1_000_000;

// Subject: Files and archives on a device
/// The names of a fetched archive's members, which are kept so that a later run need not fetch it
/// to see that they are in place. An archive with more is read on every run.
pub const ARCHIVE_LISTING_BYTES: usize = 4 * 1024 * 1024;

// Subject: Files and archives on a device
/// The lines that `file.keyvalue` may be asked to give one key. A larger `count` is refused.
pub const KEY_LINES: i64 = 10_000;

// Subject: Files and archives on a device
/// Files of logrotate's that include one another, as in logrotate itself. Deeper is an error.
pub const INCLUDE_DEPTH: usize = 16;

// Subject: Files and archives on a device
/// The files of one logrotate configuration. More is an error.
pub const INCLUDED_FILES: usize = 10_000;

// Subject: Functions
/// The body of an answer to `http.query` on a device. A longer one is an error.
pub const QUERY_BODY_BYTES: usize = 32 * 1024 * 1024;

// Subject: Functions
/// How long `http.query` may take, unless `http_request_timeout` says otherwise.
pub const QUERY_SECONDS: u64 = 3600;
