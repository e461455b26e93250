//! Tries every route afresh, and says at which step each stops and what would help.

use std::io::{self, ErrorKind};
use std::rc::Rc;

use pinch_config::Config;
use pinch_tunnel::Scheme;

use super::dial::{DialError, Dialler, Step};
use super::grains::Grains;
use super::identity::Identity;
use super::probe::{Unwelcome, probe};
use super::route::{Route, Via};
use super::tasks::Tasks;
use super::trust::Trust;

pub struct Finding {
    pub route: String,
    /// `None` if the master welcomes this device by that route.
    pub obstacle: Option<Obstacle>,
}

pub struct Obstacle {
    pub step: &'static str,
    pub problem: String,
    pub advice: String,
}

/// The routes are tried side by side, so that a silent one costs its wait only once.
pub fn examine(config: &Config) -> Result<Vec<Finding>, String> {
    let (identity, trust) = (Identity::load(config)?, Trust::load(config)?);
    let grains = Rc::new(Grains::collect(config, Rc::default())?);
    let (dialler, tasks) = (Rc::new(Dialler::new(config, identity, trust, grains)), Tasks::new());
    let (mut awaited, mut findings) = (Vec::new(), Vec::new());
    for at in 0..dialler.routes.in_order().count() {
        let (dialler, (sender, finding)) = (dialler.clone(), async_channel::bounded(1));
        awaited.push(finding);
        tasks.spawn(async move {
            let Some(route) = dialler.routes.in_order().nth(at) else { return };
            let obstacle = probe(&dialler, route).await.err();
            let obstacle = obstacle.map(|it| explain(&dialler.identity, route, it));
            let _ = sender.try_send(Finding { route: route.to_string(), obstacle });
        });
    }
    tasks.run_until(async {
        for finding in awaited {
            findings.extend(finding.recv().await);
        }
    });
    Ok(findings)
}

fn explain(identity: &Identity, route: &Route, unwelcome: Unwelcome) -> Obstacle {
    let (step, problem, advice) = match unwelcome {
        Unwelcome::NotDialled(DialError::Unusable(reason)) => {
            ("config", reason, "change the agent's config, and restart it".into())
        }
        Unwelcome::NotDialled(DialError::Unreachable(step, error)) => {
            let (step, advice) = way_out(route, step, &error);
            (step, error.to_string(), advice.into())
        }
        Unwelcome::NotDialled(DialError::Untrusted { fault, advice }) => {
            let advice =
                format!("compare it with `pinch-key -f master.pub` on the master; {advice}");
            ("master key", fault.to_string(), advice)
        }
        Unwelcome::Refused(reason) => {
            let (id, key) = (&identity.id, identity.key.public().fingerprint());
            let advice = format!(
                "on the master, `pinch-key -f {id}` shows each key of this id, and its state. This \
                 device's is {key}. `pinch-key -a {id}` accepts a waiting key; `pinch-key -d {id}` \
                 clears a rejected or an old one first"
            );
            ("own key", format!("the master refuses this device: {reason}"), advice)
        }
    };
    Obstacle { step, problem, advice }
}

fn way_out(route: &Route, step: Step, error: &io::Error) -> (&'static str, &'static str) {
    let has_proxy = matches!(route.way, Ok((_, Via::Proxy(_))));
    let is_plain = route.way.as_ref().is_ok_and(|(address, _)| address.scheme == Scheme::Plain);
    match (step, error.kind()) {
        (Step::Name, _) if has_proxy => {
            ("name", "check the proxy's name in master_proxy, and this device's DNS")
        }
        (Step::Name, _) => (
            "name",
            "check the name in master, and this device's DNS; where only a proxy has DNS, set \
             master_proxy",
        ),
        (Step::Route, ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable) => {
            ("route", "check this device's address and gateway: `ip route`")
        }
        (Step::Route, _) if has_proxy => {
            ("route", "the proxy takes no connection: check the host and port in master_proxy")
        }
        (Step::Route, _) => (
            "route",
            "check the port, and that the master runs; if this network allows only web traffic, \
             use a wss:// address or master_proxy",
        ),
        (Step::Proxy, _) => {
            ("proxy", "check master_proxy, and that the proxy allows CONNECT to this host and port")
        }
        (Step::Command, _) => (
            "command",
            "run master_command by hand: it must join its stdin and stdout to the master's port",
        ),
        #[cfg(feature = "wss")]
        (Step::Tls, _) => (
            "tls",
            "the server needs a certificate for this name, and TLS 1.3, as does whatever inspects \
             TLS on the way; a port without TLS, such as ret_port, takes ws://",
        ),
        (Step::WebSocket, _) => (
            "websocket",
            "check the address, and that the reverse proxy passes that path's upgrade to the \
             master's ret_port or its API; a master of the first release takes none",
        ),
        (Step::Handshake, _) if matches!(route.way, Ok((_, Via::Command(_)))) => (
            "handshake",
            "master_command must lead to the master's ret_port, and print nothing of its own on stdout",
        ),
        (Step::Handshake, _) if is_plain => (
            "handshake",
            "no pinch master answers there: the port must be its ret_port, and a web server's \
             port takes ws:// or wss://",
        ),
        (Step::Handshake, _) => ("handshake", "that WebSocket does not lead to a pinch master"),
    }
}
