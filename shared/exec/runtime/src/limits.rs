//! Bounds on running functions.

use std::time::Duration;

// Subject: Functions
/// Functions calling functions. A deeper call fails, which ends a runaway recursion.
pub const CALL_DEPTH: usize = 48;

// Subject: Functions
/// The return of a function called by another, a template or a state. Longer command output keeps
/// its head and tail; any other longer value is an error.
pub const NESTED_RETURN_BYTES: usize = 128 * 1024 * 1024;

// Subject: Returns
/// The end of a command's output that is kept when its middle has to be dropped.
pub const TAIL_BYTES: usize = 16 * 1024;

// Subject: Functions
/// The stdout, and likewise the stderr, of a program whose output a built-in function reads. More
/// is an error.
pub const CAPTURE_BYTES: usize = 64 * 1024 * 1024;

// Subject: Functions
/// How long a command that has timed out has between TERM and KILL, and how long after KILL it is
/// waited for. One stuck in the kernel is then left behind.
pub const KILL_GRACE: Duration = Duration::from_secs(2);

// Subject: Functions
/// How long output is waited for once a command has exited while something it started, such as a
/// `tee`, still holds its pipes. What comes later is discarded.
pub const LINGER: Duration = Duration::from_millis(250);

/// How much output is read during [`LINGER`]: four times what a pipe can be made to hold.
pub const LINGER_BYTES: usize = 4 * 1024 * 1024;

// Subject: Serving files
/// A fetched file that a job reads whole, such as a template. A larger one is refused.
pub const WHOLE_FILE_BYTES: u64 = 64 * 1024 * 1024;

// Subject: Serving files
/// The largest file that a device fetches in one piece, and can use from memory if its disk is full
/// or read-only. A larger one is a download that resumes.
pub const SMALL_FILE_BYTES: u64 = 512 * 1024;

// Subject: Serving files
/// The largest file that a device may fetch along with another, before it needs it. A larger one
/// comes as a delta, if the device has an older version that the master has kept.
pub const PREFETCHED_FILE_BYTES: u64 = 64 * 1024;

/// What a job's first fetch may bring along. Each further one may bring twice as much, up to a
/// whole bundle, so one file costs a metered link little and a whole tree costs few round trips.
pub const FIRST_PREFETCH_BYTES: u64 = 128 * 1024;

/// Small files that a job holds in memory because the disk refused them. At the bound they are
/// all dropped, and fetched again when needed.
pub const MEMORY_FILES_BYTES: usize = 8 * 1024 * 1024;

/// The files last handed to a job, which no other job may evict. An earlier one's path may go.
pub const HELD_FILES: usize = 32;

// Subject: Serving files
/// How long a job waits for another job's download of the same file, once that has stopped growing.
pub const STALLED_DOWNLOAD: std::time::Duration = std::time::Duration::from_secs(600);

/// A manifest or a pillar read back from the cache. A larger one is fetched afresh.
pub const CACHED_VALUE_BYTES: usize = 256 * 1024 * 1024;

// Subject: Files and archives on a device
/// How long a web server may send nothing. Then the download fails.
pub const WEB_SILENCE_SECONDS: u32 = 120;

// Subject: Files and archives on a device
/// The headers of a web server's answer, with those of its redirects. More fails the request.
pub const WEB_HEADER_BYTES: usize = 256 * 1024;

/// URLs whose ETags are remembered. At the bound all are forgotten, and fetched once more.
pub const ETAGS: usize = 4096;

/// A changed pillar that packs to less than this is sent whole: a patch takes a second round trip.
pub const PATCHED_PILLAR_BYTES: usize = 2048;

// Subject: Metered links
/// How long a job waits for the master to make a delta. It then fetches the file as it is.
pub const DELTA_WAIT: Duration = Duration::from_secs(3600);

/// Deltas in a row that the master offers and then does not send. The file is then fetched as it is.
pub const PLANS: usize = 3;

/// Notes of where files' last versions are, two for each. A job that finds more forgets them all,
/// and only a file that is to be replaced then serves as a base.
pub const VERSION_NOTES: usize = 16_384;

// Subject: Metered links
/// How long a file that was fetched ahead waits for a run. It may then be evicted like any other.
/// Such files do not count towards `file_cache_size`. A fetch is refused if they would take more of
/// the disk than they leave free.
pub const RESERVE_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

// Subject: Metered links
/// How long an interrupted download is kept beside its destination, which is longer than a data cap
/// lasts. The next state run that succeeds then removes it.
pub const PART_TIME: Duration = Duration::from_secs(40 * 24 * 3600);

// Subject: Metered links
/// The files that `state.fetch` names in its return. It fetches and counts the rest too.
pub const LISTED_FILES: usize = 100;

/// Answers of system tools that a state run keeps. Further questions are asked each time.
pub const ANSWERS: usize = 32;

/// An answer of a system tool that is older is asked for again.
pub const ANSWER_AGE: Duration = Duration::from_secs(10);
