//! Sends the `log` crate's records to stderr, one line each.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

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

static IS_JSON: AtomicBool = AtomicBool::new(false);

/// Takes the config's `log_format`.
pub fn set_format(name: &str) {
    IS_JSON.store(name == "json", Ordering::Relaxed);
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
        let (is_json, time) = (IS_JSON.load(Ordering::Relaxed), crate::clock::now());
        let line = if is_json { json_line(record, &format!("{time:.3}")) } else { line(record) };
        let _ = io::stderr().write_all(line.as_bytes());
        if let Some(Ok(mut file)) = COPY.get().map(|path| open(path)) {
            let line = if is_json { line } else { format!("{time:.3} {line}") };
            let _ = file.write_all(line.as_bytes());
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

fn json_line(record: &Record<'_>, time: &str) -> String {
    let level = if record.level() == Level::Warn { "WARNING" } else { record.level().as_str() };
    let (level, module) = (level.to_ascii_lowercase(), record.target());
    let mut line =
        format!(r#"{{"time":"{time}","level":"{level}","module":"{module}","message":""#);
    for character in record.args().to_string().chars() {
        match character {
            '"' | '\\' => line.extend(['\\', character]),
            _ if character.is_control() => line += &format!("\\u{:04x}", u32::from(character)),
            _ => line.push(character),
        }
    }
    line + "\"}\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_leave_its_json_string() {
        let record = Record::builder().target("m").args(format_args!("a\"\\\n\u{9b}é")).build();
        let wanted = r#"{"time":"T","level":"info","module":"m","message":"a\"\\\u000a\u009bé"}"#;
        assert_eq!(json_line(&record, "T"), format!("{wanted}\n"));
    }

    #[test]
    fn a_record_stays_on_one_line() {
        let text =
            line(&Record::builder().level(Level::Warn).args(format_args!("a\n\x1b")).build());
        assert_eq!(text, "[WARNING ] a\\n\\u{1b}\n");
    }
}
