//! Sends the `log` crate's records to stderr, one line each.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use log::{Level, LevelFilter, Log, Metadata, Record};

/// Starts logging at one of Salt's level names. A later call only changes the level.
pub fn start(level: &str) -> Result<(), String> {
    log::set_max_level(match level.to_ascii_lowercase().as_str() {
        "quiet" => LevelFilter::Off,
        "critical" | "error" => LevelFilter::Error,
        "warning" | "warn" => LevelFilter::Warn,
        "info" | "profile" => LevelFilter::Info,
        "debug" => LevelFilter::Debug,
        "trace" | "garbage" | "all" => LevelFilter::Trace,
        _ => {
            let known = "quiet, error, warning, info, debug, trace";
            return Err(format!("'{level}' is not a log level; there are {known}"));
        }
    });
    let _ = log::set_logger(&Stderr);
    Ok(())
}

static COPY: OnceLock<PathBuf> = OnceLock::new();

/// Also appends each record to a file, after its time in UTC. The file is opened for each record,
/// so it can be rotated with no signal.
pub fn copy_to(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    open(path)?;
    COPY.get_or_init(|| path.into());
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path)
}

struct Stderr;

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        // A full disk or a closed pipe under the log must not stop the work.
        let line = line(record);
        let _ = io::stderr().write_all(line.as_bytes());
        if let Some(Ok(mut file)) = COPY.get().map(|path| open(path)) {
            let time = crate::clock::now();
            let _ = file.write_all(format!("{time:.3} {line}").as_bytes());
        }
    }

    fn flush(&self) {}
}

/// Control characters are spelt out, so that a peer's text cannot forge a line or drive a terminal.
fn line(record: &Record<'_>) -> String {
    let level = if record.level() == Level::Warn { "WARNING" } else { record.level().as_str() };
    let mut line = format!("[{level:8}] ");
    for character in record.args().to_string().chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_stays_on_one_line() {
        let text =
            line(&Record::builder().level(Level::Warn).args(format_args!("a\n\x1b")).build());
        assert_eq!(text, "[WARNING ] a\\n\\u{1b}\n");
    }
}
