//! Sends a master's agents to the others: when it is drained, and when only it is cut off.
//!
//! An agent stays for as long as its master answers, so a master that cannot serve must let go.

use std::rc::Rc;
use std::time::Duration;

use super::{Down, Member, Up};
use crate::limits::DRAINED_AGENTS;

/// Agents are let go in this many parts a second.
const STEPS: u32 = 10;

impl Member {
    pub(super) fn drain(&self, is_draining: bool) {
        if self.is_draining.replace(is_draining) != is_draining {
            log::warn!("this master is {}", if is_draining { "drained" } else { "undrained" });
        }
        if let Ok(link) = &self.standing.borrow().link {
            let _ = link.try_send(Up::Draining(is_draining));
        }
        self.look_again.raise();
        self.note_change();
    }

    pub(super) async fn shed_agents(self: Rc<Self>) {
        loop {
            let (change, is_stranded) = (self.change(), self.standing.borrow().is_stranded);
            let leaving = match (is_stranded, self.is_draining()) {
                (true, _) => Some((usize::MAX, "this master is cut off from the others")),
                (_, true) => Some((DRAINED_AGENTS / STEPS as usize, "this master is drained")),
                _ => None,
            };
            self.relay.borrow_mut().turns_away = leaving.map(|(_, reason)| reason);
            let Some((most, reason)) = leaving else {
                change.await;
                continue;
            };
            self.relay.borrow_mut().shed(most, reason);
            self.runtime.sleep(Duration::from_secs(1) / STEPS).await;
        }
    }

    pub(super) async fn watch_for_stranding(self: Rc<Self>) {
        loop {
            self.runtime.sleep(self.settings.beat() / 2).await;
            let is_stranded = self.is_stranded().await;
            let before =
                std::mem::replace(&mut self.standing.borrow_mut().is_stranded, is_stranded);
            if is_stranded && !before {
                log::error!("this master is cut off from the others, so it sends its agents away");
            }
            if is_stranded != before {
                self.note_change();
            }
        }
    }

    async fn is_stranded(self: &Rc<Self>) -> bool {
        let (now, lease) = (self.runtime.now(), self.settings.lease);
        let others: Vec<_> = {
            let standing = self.standing.borrow();
            match (&standing.store_trouble, &standing.leader) {
                (Some((since, _)), _) if now >= *since + lease / 2 => {}
                (Some(_), _) => return false,
                // A coordinator that had died would have lost its lease by now.
                (None, Some((_, since))) if standing.link.is_err() => {
                    return now >= *since + lease + self.settings.beat();
                }
                (None, _) => return false,
            }
            let members = standing.roll.members.iter();
            let others = members.filter(|it| it.name != self.name() && it.is_running(lease));
            others.map(|it| it.name.clone()).collect()
        };
        // If the database is away for all, agents would gain nothing by moving.
        let (answer, answers) = async_channel::bounded(others.len().max(1));
        for name in &others {
            let (member, answer, name) = (self.clone(), answer.clone(), name.clone());
            self.runtime.spawn(async move {
                let probed =
                    member.runtime.within(member.settings.beat(), member.probe(&name)).await;
                let _ = answer.try_send(probed.flatten());
            });
        }
        let mut heard = Vec::new();
        for _ in &others {
            heard.extend(answers.recv().await.ok().flatten());
        }
        let still_lacks = self.store_trouble().is_some();
        still_lacks && (heard.contains(&true) || heard.is_empty() && !others.is_empty())
    }

    /// Whether that member can reach the store; `None` if it cannot be asked.
    async fn probe(self: &Rc<Self>, name: &str) -> Option<bool> {
        let line = self.dial(name).await.ok()?;
        line.send(Up::Probe);
        match line.incoming.recv().await {
            Ok(Down::Probed { has_store }) => Some(has_store),
            _ => None,
        }
    }
}
