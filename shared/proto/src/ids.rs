//! Names of agents, jobs and streams, validated once at the edge.

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::limits::ID_BYTES;

/// An agent's id: printable, and never a path. A device picks its own, and reactions use it as a
/// target or to match keys, so it is never a glob or a list either. Clones share their text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId(Arc<str>);

impl AgentId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for AgentId {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let fault = if id.is_empty() || id.len() > ID_BYTES {
            "it must be 1 to 255 bytes long"
        } else if id.contains(|c: char| c.is_control() || c == '/' || c == '\\') {
            "it must have no slash, backslash or control character"
        } else if id.contains(['*', '?', '[', ',']) {
            "it must have no comma, `*`, `?` or `[`, since as a target it would match others"
        } else if id.trim() != id || id == "." || id == ".." {
            "it must not start or end with a space, or be only dots"
        } else {
            return Ok(Self(id.into()));
        };
        Err(format!("{id:?} cannot be an agent's id: {fault}"))
    }
}

impl Borrow<str> for AgentId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Display for AgentId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&self.0)
    }
}

impl Serialize for AgentId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for AgentId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// A job's id: microseconds since 1970, shown as Salt's 20 digits of UTC. A master never issues
/// one twice, whatever its clock does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Jid(pub u64);

impl Jid {
    pub fn time(self) -> DateTime {
        let micros = i64::try_from(self.0).unwrap_or(i64::MAX);
        Offset::UTC.to_datetime(Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX))
    }
}

impl Display for Jid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.time();
        write!(out, "{:04}", time.year())?;
        for part in [time.month(), time.day(), time.hour(), time.minute(), time.second()] {
            write!(out, "{part:02}")?;
        }
        write!(out, "{:06}", time.subsec_nanosecond() / 1000)
    }
}

impl FromStr for Jid {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let two = |at: usize| text[at..at + 2].parse().ok();
            let (year, micros) = (text[..4].parse().ok()?, text[14..].parse::<i32>().ok()?);
            let time =
                DateTime::new(year, two(4)?, two(6)?, two(8)?, two(10)?, two(12)?, micros * 1000);
            let micros = Offset::UTC.to_timestamp(time.ok()?).ok()?.as_microsecond();
            micros.try_into().ok().map(Self)
        };
        let digits = text.len() == 20 && text.bytes().all(|byte| byte.is_ascii_digit());
        digits.then(parse).flatten().ok_or_else(|| format!("{text:?} is not a 20-digit job id"))
    }
}

/// Names a master's store. It is drawn when the store is created, and a backup keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// Names one journal on one board. Copies of an SD card share a key but not an instance id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstanceId(pub u64);

/// What an agent calls a job whose result it owes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ticket {
    /// A master sent it.
    Issued(Epoch, Jid),
    /// The agent began it, under a random number.
    Local(u64),
}

/// Safe as a file's name.
impl Display for Ticket {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Issued(epoch, jid) => write!(out, "{jid}-{:016x}", epoch.0),
            Self::Local(number) => write!(out, "local-{number:016x}"),
        }
    }
}

impl FromStr for Ticket {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (first, number) = text.split_once('-').ok_or(())?;
        let number = u64::from_str_radix(number, 16).map_err(drop)?;
        match first {
            "local" => Ok(Self::Local(number)),
            jid => Ok(Self::Issued(Epoch(number), jid.parse().map_err(drop)?)),
        }
    }
}

/// One return, request or shell attachment on one connection. The side that opens the stream picks
/// it, from its own [`Series`](crate::streams::Series).
pub type StreamId = u32;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jid_reads_and_prints_as_salts() {
        let jid: Jid = "20261225130755000123".parse().unwrap();
        assert_eq!(
            (jid.0, jid.to_string().as_str()),
            (1_798_204_075_000_123, "20261225130755000123")
        );
        for bad in ["", "2026122513075500012", "20261325130755000123", "2026122513075500012é"] {
            assert!(bad.parse::<Jid>().is_err(), "{bad}");
        }
        let ticket = Ticket::Issued(Epoch(7), jid);
        assert_eq!(ticket.to_string().parse(), Ok(ticket));
    }

    #[test]
    fn an_id_is_never_a_path_an_escape_or_a_pattern() {
        for pattern in ["*", "pi?", "pi[12]", "pi1,pi2"] {
            assert!(pattern.parse::<AgentId>().is_err(), "{pattern}");
        }
        for bad in ["", "..", "a/b", "a\u{1b}[2J", "a\n", " a", &"x".repeat(ID_BYTES + 1)] {
            assert!(bad.parse::<AgentId>().is_err(), "{bad:?}");
        }
        for good in ["kiosk-01.lobby", "café", &"x".repeat(ID_BYTES)] {
            assert!(good.parse::<AgentId>().is_ok(), "{good:?}");
        }
    }
}
