//! Bounds on the everyday functions.

use std::time::Duration;

/// Blanks at the end of a command's output that are held back, to be stripped if nothing follows.
/// Of a longer run, all but about this many stay in the output.
pub const TRAILING_BLANK_BYTES: usize = 64 * 1024;

/// A command's stderr that waits in memory while its stdout streams. More goes to a nameless file
/// in the cache folder.
pub const HELD_MEMORY_BYTES: usize = 256 * 1024;

/// That file. Past this, or on a full disk, head and tail are kept and the gap is counted.
pub const HELD_FILE_BYTES: u64 = 256 * 1024 * 1024;

/// The characters of `random.get_str`. More is an error.
pub const RANDOM_CHARS: u32 = 64 * 1024;

/// A device's grains, packed, and in a master's memory. A job that would set more fails, and of
/// grains from elsewhere the largest are left out.
pub const GRAINS_BYTES: usize = 256 * 1024;
pub const UNPACKED_GRAINS_BYTES: usize = 16 * GRAINS_BYTES;

/// The files of one `cp.push_dir`, and the folders that wait to be listed. With more, none is sent.
pub const PUSHED_FILES: usize = 100_000;

/// How long `process.absent` waits for what it has signalled to end. Then it fails.
pub const PROCESS_END_WAIT: Duration = Duration::from_secs(10);

/// One run of `dig`, which gives up by itself long before. Past it the lookup is an error.
pub const DIG_TIME: Duration = Duration::from_secs(120);

/// The domains that one SPF record may lead to. The standard allows 10. More is an error.
pub const SPF_LOOKUPS: usize = 50;

/// The wait for `systemctl --version`. Past it the `systemd` grain's version is `UNDEFINED`.
pub const SYSTEMCTL_TIME: Duration = Duration::from_secs(10);

/// The least that `publish.runner` waits. Past its wait the runner goes on, and the call fails.
pub const RUNNER_WAIT: Duration = Duration::from_secs(60);
