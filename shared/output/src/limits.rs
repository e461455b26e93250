//! Bounds on what the outputters hold.

// Subject: Commands and output
/// Returns that a command holds in order to sort them, and one step of a state run. Past it they
/// are printed as they arrive.
pub const COLLECTED_BYTES: usize = 4 * 1024 * 1024;

/// Output that waits for one write.
pub const BUFFER_BYTES: usize = 64 * 1024;

// Subject: Commands and output
/// The widest `--out-indent`. A wider one is refused.
pub const INDENT: i64 = 64;

// Subject: Commands and output
/// Distinct answers that `--out=grouped` holds. Past it they are printed, and new groups begin.
pub const GROUPED_BYTES: usize = 256 * 1024 * 1024;

// Subject: Commands and output
/// The returns that make one table or CSV file. More is an error.
pub const TABLE_BYTES: usize = 512 * 1024 * 1024;

// Subject: Commands and output
/// The columns of a table or CSV file. More is an error.
pub const TABLE_COLUMNS: usize = 1024;

// Subject: Commands and output
/// A cell that is not in a table's last column, in characters. A longer one is cut.
pub const CELL_WIDTH: usize = 60;

/// The SLS files that the outline of a run tells apart, and the bytes that it keeps of a text.
/// Further files count as one.
pub const OUTLINED_FILES: usize = 4096;
pub const OUTLINED_TEXT_BYTES: usize = 1024;
