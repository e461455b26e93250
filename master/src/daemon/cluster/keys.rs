//! Decides whether a master that starts has the cluster's keys.
//!
//! One with other keys could take the lease, and then no other master could link to it and no agent
//! would trust it. So it writes nothing of itself until it has passed.

use pinch_config::Config;

use crate::cluster::Card;
use crate::fleet::keyring::{Keyring, NEW_KEY};
use crate::store::postgres::Server;
use crate::store::{Error, Result};

/// A key that it has retired counts too: the store is then older than its folder, as a backup is.
fn descends_from(own: &Keyring, keys: &[String]) -> bool {
    own.fingerprints().iter().chain(&own.retired).any(|key| keys.contains(&key.to_string()))
}

pub(super) fn load(config: &Config, server: &Server, now: i64) -> Result<Keyring> {
    let (database, folder) = (server.connection(), config.pki_dir());
    let members = database.members()?;
    let cards = members.iter().map(|member| (member, Card::unpack(&member.about)));
    let newest = cards.filter(|(_, card)| !card.keys.is_empty()).min_by_key(|(it, _)| it.age);
    let refusal = |source: &str| {
        let shown = folder.display();
        Error::Setup(format!(
            "{shown} has no key of this cluster; replace that folder with the one from {source}"
        ))
    };
    let is_idle = newest
        .as_ref()
        .is_none_or(|(it, card)| card.has_stopped || it.age > config.cluster_lease_time());
    if is_idle && folder.join(NEW_KEY).exists() {
        return Keyring::load(&folder, true, now).map_err(Error::Setup);
    }
    let Some((member, card)) = newest else {
        let own = Keyring::load(&folder, database.has_agents()?, now).map_err(Error::Setup)?;
        let first = database.first_keys(&own.fingerprints())?;
        return match descends_from(&own, &first) {
            true => Ok(own),
            false => Err(refusal("the first master of this store")),
        };
    };
    let is_own_loss = is_idle && super::name(config).is_ok_and(|name| name == member.name);
    match Keyring::load(&folder, true, now) {
        Ok(own) if descends_from(&own, &card.keys) => Ok(own),
        Err(why) if is_own_loss || folder.read_dir().is_ok_and(|mut it| it.next().is_some()) => {
            Err(Error::Setup(why))
        }
        _ => Err(refusal(&format!("the master {}", member.name))),
    }
}
