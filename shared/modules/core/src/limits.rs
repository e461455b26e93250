//! Bounds on the everyday functions.

use std::time::Duration;

/// Blanks at the end of a command's output that are held back, to be stripped if nothing follows.
/// Of a longer run, all but about this many stay in the output.
pub const TRAILING_BLANK_BYTES: usize = 64 * 1024;

/// A command's stderr that waits in memory while its stdout streams. More goes to a nameless file
/// in the cache folder.
pub const HELD_MEMORY_BYTES: usize = 256 * 1024;

// Subject: Returns
/// A command's stderr, which waits in a file while its stdout streams. Past this, or on a full
/// disk, its head and tail are kept and the gap is counted.
pub const HELD_FILE_BYTES: u64 = 256 * 1024 * 1024;

// Subject: Functions
/// The characters of `random.get_str`. More is an error.
pub const RANDOM_CHARS: u32 = 64 * 1024;

// Subject: Grains, pillar and mine
/// A device's grains, packed and in memory. A job that would set more fails. Of grains from
/// elsewhere, such as a file, the largest are left out.
pub const GRAINS_BYTES: usize = 256 * 1024;
pub const UNPACKED_GRAINS_BYTES: usize = 16 * GRAINS_BYTES;

// Subject: Files and archives on a device
/// The files of one `cp.push_dir`, and the folders that wait to be listed. With more, none is sent.
pub const PUSHED_FILES: usize = 100_000;

// Subject: States
/// How long `process.absent` waits for what it has signalled to end. Then it fails.
pub const PROCESS_END_WAIT: Duration = Duration::from_secs(10);

// Subject: Functions
/// One run of `dig`, which gives up by itself long before. Past it the lookup is an error.
pub const DIG_TIME: Duration = Duration::from_secs(120);

// Subject: Functions
/// The domains that one SPF record may lead to. The standard allows 10. More is an error.
pub const SPF_LOOKUPS: usize = 50;

// Subject: Grains, pillar and mine
/// The wait for `systemctl --version`. Past it the `systemd` grain's version is `UNDEFINED`.
pub const SYSTEMCTL_TIME: Duration = Duration::from_secs(10);

// Subject: Functions
/// The least time that `publish.runner` waits for its runner. When the wait is over the call fails,
/// and the runner goes on.
pub const RUNNER_WAIT: Duration = Duration::from_secs(60);
