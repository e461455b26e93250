//! `pinch-call --diagnose`: says why this device is not connected.

use std::path::Path;

use pinch_config::Config;
use pinch_value::{Map, Value, map};

use super::host;
use crate::daemon::{self, Finding, LINK_STATE, Obstacle};

pub(super) struct Report {
    pub is_connected: bool,
    /// What the running daemon says of its own link.
    daemon: String,
    /// What new connections find, with the config as it is now.
    findings: Vec<Finding>,
}

impl Report {
    pub(super) fn make(config: &Config, folder: Option<&Path>) -> Result<Self, String> {
        if config.is_masterless() {
            return Err("file_client is local, so this device dials no master".into());
        }
        let findings = daemon::diagnose(config, folder)?;
        let state = host::ask_daemon(config, LINK_STATE).map(|it| it.ok()?.into_map());
        let (is_connected, daemon) = match &state {
            None => (false, "not running; start it, as with `systemctl start pinch-agent`"),
            Some(None) => (false, "running, but does not say whether it is connected"),
            Some(Some(state)) => (
                state.get("connected").is_some_and(Value::truthy),
                state.str("news").unwrap_or_default(),
            ),
        };
        let mut daemon = daemon.to_owned();
        if state.is_some() && !is_connected && findings.iter().any(|it| it.obstacle.is_none()) {
            daemon += ". It tries again by itself; restart it if the config has changed";
        }
        Ok(Self { is_connected, daemon, findings })
    }

    pub(super) fn text(&self) -> String {
        let mut text = format!("agent: {}\n", self.daemon);
        for Finding { route, obstacle } in &self.findings {
            text += &match obstacle {
                None => format!("{route}: works\n"),
                Some(Obstacle { step, problem, advice }) => format!(
                    "{route}: fails\n  step:    {step}\n  problem: {problem}\n  advice:  {advice}\n"
                ),
            };
        }
        text
    }

    pub(super) fn value(self) -> Map {
        let row = |Finding { route, obstacle }| {
            let mut row = map! { "route" => route, "works" => obstacle.is_none() };
            if let Some(Obstacle { step, problem, advice }) = obstacle {
                row.extend(map! { "step" => step, "problem" => problem, "advice" => advice });
            }
            row
        };
        let routes: Value = self.findings.into_iter().map(row).collect();
        map! { "connected" => self.is_connected, "agent" => self.daemon, "routes" => routes }
    }
}
