//! The administrators that `console.setup` makes. They are in the store, so they need no config and
//! every master of a cluster knows them.

use std::collections::BTreeMap;

use pinch_roots::Digest;
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value, map};

use super::grant::PRIVILEGES;
use crate::store::{self, Reads, Write};

const MEMO: &str = "console";

#[derive(Clone, Default)]
pub struct Administrators {
    /// The hash of each one's password. The master chooses those, and they are too random to be
    /// guessed from a fast hash.
    pub passwords: BTreeMap<String, Digest>,
    /// The console's port on loopback, for a master that has no `rest_cherrypy`.
    pub port: Option<u16>,
}

impl Administrators {
    pub(super) fn load(saved: &dyn Reads) -> store::Result<Self> {
        let stored = saved.memo(MEMO.into())?.and_then(|it| unpack(&it, WHOLE_BYTES).ok());
        let stored = stored.unwrap_or_default();
        let each = stored.get("passwords").and_then(Value::as_map).into_iter().flatten();
        Ok(Self {
            passwords: each
                .filter_map(|(name, hash)| Some((name.to_string(), Digest::from_value(hash)?)))
                .collect(),
            port: stored.get("port").and_then(|port| port.as_int()?.try_into().ok()),
        })
    }

    pub fn stored(&self) -> Write {
        let passwords: Map = self.passwords.iter().map(|(name, hash)| (name, *hash)).collect();
        let all = map! { "passwords" => passwords, "port" => self.port.map(u32::from) };
        Write::PutMemo { name: MEMO.into(), value: pack(&all.into()).unwrap_or_default() }
    }

    pub fn admits(&self, name: &str, password: &str) -> bool {
        // It is copied from a terminal, perhaps with a space.
        Some(&Digest::of(password.trim().as_bytes())) == self.passwords.get(name)
    }

    /// Everything, as the config would spell it.
    pub(super) fn grants() -> Value {
        let privileges = PRIVILEGES.iter().map(|name| format!("allow:{name}"));
        [".*", "@runner", "@wheel"].map(String::from).into_iter().chain(privileges).collect()
    }
}
