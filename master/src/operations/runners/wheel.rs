//! The rest of Salt's wheel, which the API's clients call.

use pinch_config::{KEYS, Kind};
use pinch_proto::AgentId;
use pinch_proto::keys::SecretKey;
use pinch_value::{Map, Value, map};

use super::runners;
use crate::agents::Key;
use crate::events::hide_secrets;
use crate::operations::Operations;
use crate::operations::permissions::family_of;
use crate::store::KeyState;

/// What SaltGUI reads, beside its own keys and those that hold one plain value.
const SHOWN: [&str; 7] = [
    "file_roots",
    "netapi_enable_clients",
    "nodegroups",
    "pillar_roots",
    "reactor",
    "state_output_pct",
    "test_providers_target",
];

/// Any other key may hold a secret under a name that does not give it away.
fn is_harmless(name: &str) -> bool {
    let is_plain = |kind| !matches!(kind, Kind::Any | Kind::List | Kind::Mapping | Kind::Texts);
    name.starts_with("saltgui_")
        || SHOWN.contains(&name)
        || KEYS.iter().any(|key| key.name == name && is_plain(key.kind))
}

fn pair(key: &SecretKey) -> Map {
    map! { "priv" => &**key.file_text(), "pub" => key.public().to_string() }
}

runners! {
    on Operations;

    /// Makes an agent's key pair, and keeps nothing of it. `priv` is the text of the agent's
    /// `pki/agent.key`. All keys have one size, so `keysize` changes nothing.
    "key.gen" fn generate(_cx, id_: Option<String> = None, keysize: u32 = 2048) -> Map {
        let _ = (id_, keysize);
        Ok(pair(&SecretKey::from_random(pinch_link::random())))
    }

    /// As `key.gen`, and accepts the public key for an id. If the id has a key it gives `{}`, or
    /// with `force` replaces that.
    "key.gen_accept" fn generate_and_accept(cx, id_: String, keysize: u32 = 2048, force: bool = false) -> Map {
        let (id, _): (AgentId, _) = (id_.parse()?, keysize);
        if !force && cx.fleet.directory().agents.contains_key(&id) {
            return Ok(Map::new());
        }
        let secret = SecretKey::from_random(pinch_link::random());
        cx.principal.acts_on(std::slice::from_ref(&id));
        let key = Key { id, state: KeyState::Pending, key: secret.public() };
        cx.agents.change_keys(vec![key], Some(KeyState::Accepted), &cx.principal.user, cx.principal.cause()).await?;
        Ok(pair(&secret))
    }

    /// Gives the master's config, with its secrets masked. Anyone but the master's owner gets only
    /// plain values, the roots, node groups and reactor, and the `saltgui_*` keys.
    "config.values" fn values(cx) -> Value {
        let mut all = cx.config.map().clone();
        all.retain(|name, _| cx.principal.is_owner() || name.as_str().is_some_and(is_harmless));
        // Node groups name devices, so someone who is limited to some of them sees no more than this.
        all.retain(|name, _| !cx.principal.is_limited() || name.to_string().starts_with("saltgui_"));
        all.insert("id", cx.hosted.id.as_str());
        let mut all = all.into();
        hide_secrets(&mut all);
        Ok(all)
    }

    /// Lists the agents that are connected.
    "minions.connected" fn connected(cx) -> Value {
        let directory = cx.fleet.directory();
        let present = directory.accepted().filter(|(id, agent)| agent.present().is_some() && cx.principal.sees(id));
        Ok(present.map(|(id, _)| id.as_str()).collect())
    }

    /// Gives the help of the functions that the API's `wheel` client calls.
    "doc.wheel" fn doc(cx) -> Map {
        let mut help = cx.hosted.help().await?;
        help.retain(|name, _| family_of(&name.to_string()) == "wheel");
        Ok(help)
    }
}
