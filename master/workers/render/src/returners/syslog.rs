//! `syslog`: one message of JSON for each event or return, to the local daemon.

use std::os::unix::net::UnixDatagram;

use pinch_runtime::{Cx, Doing, Error, Result};
use pinch_value::{Value, json};

use super::setting;
use crate::limits::SYSLOG_BYTES;

/// Each is at its number.
const LEVELS: [&str; 8] = ["EMERG", "ALERT", "CRIT", "ERR", "WARNING", "NOTICE", "INFO", "DEBUG"];
const FACILITIES: [&str; 24] = [
    "KERN", "USER", "MAIL", "DAEMON", "AUTH", "SYSLOG", "LPR", "NEWS", "UUCP", "CRON", "AUTHPRIV",
    "FTP", "", "", "", "", "LOCAL0", "LOCAL1", "LOCAL2", "LOCAL3", "LOCAL4", "LOCAL5", "LOCAL6",
    "LOCAL7",
];

pub(super) struct Syslog {
    socket: UnixDatagram,
    /// The priority and the tag.
    head: String,
}

impl Syslog {
    pub fn open(cx: &Cx) -> Result<Self> {
        let number = |key, names: &[&str], usual| {
            let given = setting(cx, "syslog", key).unwrap_or(usual);
            let is_given =
                |name: &&str| !name.is_empty() && given.strip_prefix("LOG_") == Some(name);
            let unknown = || Error::invalid(format!("syslog.{key} must be a name such as {usual}"));
            names.iter().position(is_given).ok_or_else(unknown)
        };
        let priority = 8 * number("facility", &FACILITIES, "LOG_USER")?
            + number("level", &LEVELS, "LOG_INFO")?;
        let tag = setting(cx, "syslog", "tag").unwrap_or("pinch-master");
        let (path, socket) =
            (setting(cx, "syslog", "socket").unwrap_or("/dev/log"), UnixDatagram::unbound()?);
        socket.connect(path).doing("reach syslog at", path)?;
        Ok(Self { socket, head: format!("<{priority}>{tag}: ") })
    }

    pub fn send(&self, item: &Value) -> Result<()> {
        let text = |item: &Value| json::to_string(item, &json::Style::default());
        let mut message = text(item);
        if message.len() > SYSLOG_BYTES {
            let mut trimmed = item.as_map().cloned().unwrap_or_default();
            for (_, value) in
                trimmed.iter_mut().filter(|(_, it)| text(it).len() > SYSLOG_BYTES / 16)
            {
                *value = "VALUE_TRIMMED".into();
            }
            message = text(&trimmed.into());
        }
        self.socket
            .send([&self.head, message.as_str()].concat().as_bytes())
            .doing("write to", "syslog")
            .map(drop)
    }
}
