//! `log.*`: a template's own messages.

use log::Level;
use pinch_runtime::{Result, functions};
use pinch_value::Value;

functions! {
    /// Logs a message at the debug level.
    Volatile "log.debug" fn debug(_cx, message: Value) -> bool { write(Level::Debug, &message) }

    /// Logs a message at the info level.
    Volatile "log.info" fn info(_cx, message: Value) -> bool { write(Level::Info, &message) }

    /// Logs a message at the warning level.
    Volatile "log.warning" fn warning(_cx, message: Value) -> bool { write(Level::Warn, &message) }

    /// Logs a message at the error level.
    Volatile "log.error" fn error(_cx, message: Value) -> bool { write(Level::Error, &message) }

    /// Logs a message at the error level, which is the highest.
    Volatile "log.critical" fn critical(_cx, message: Value) -> bool { write(Level::Error, &message) }

    /// Logs a message at the error level.
    Volatile "log.exception" fn exception(_cx, message: Value) -> bool { write(Level::Error, &message) }
}

/// A record for each line, so that no message can pass for another record.
fn write(level: Level, message: &Value) -> Result<bool> {
    if log::log_enabled!(level) {
        for line in message.to_string().lines() {
            log::log!(level, "{}", line.replace(char::is_control, " "));
        }
    }
    Ok(true)
}
