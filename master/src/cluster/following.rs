//! Keeps a link to whichever member holds the lease, and takes orders from no other.

use std::rc::Rc;

use smol::future;

use super::member::in_turn;
use super::protocol::{VERSION, check_version};
use super::{Down, Leader, Line, Member, Up};

impl Member {
    /// From now on, nothing that an earlier leader says reaches the gateway.
    pub(super) fn set_leader(&self, leader: Option<Leader>) {
        let mut standing = self.standing.borrow_mut();
        if standing.leader.as_ref().map(|(known, _)| known) != leader.as_ref() {
            standing.leader = leader.map(|leader| (leader, self.runtime.now()));
            standing.link = Err(String::new());
            self.note_change();
        }
    }

    fn is_led_by(&self, leader: &Leader) -> bool {
        self.standing.borrow().leader.as_ref().is_some_and(|(known, _)| known == leader)
    }

    async fn until(&self, is_so: impl Fn() -> bool) {
        loop {
            let change = self.change();
            if is_so() {
                return;
            }
            change.await;
        }
    }

    pub(super) async fn follow(self: Rc<Self>) {
        loop {
            self.until(|| self.standing.borrow().leader.is_some()).await;
            let Some((leader, _)) = self.standing.borrow().leader.clone() else { continue };
            let deposed = async {
                self.until(|| !self.is_led_by(&leader)).await;
                None
            };
            // `deposed` is polled first, so the link is not read again once its term is over.
            let broken = future::or(deposed, async { self.keep_link(&leader).await.err() }).await;
            self.relay.borrow_mut().detach();
            if let Some(why) = broken {
                self.lose_link(&leader, why);
                let deposed = self.until(|| !self.is_led_by(&leader));
                self.runtime.within(self.settings.retry(), deposed).await;
            }
        }
    }

    fn lose_link(&self, leader: &Leader, why: String) {
        let mut standing = self.standing.borrow_mut();
        if standing.link.is_ok() {
            // The end of its own term is logged with the reason.
            let level =
                if leader.name == self.name() { log::Level::Debug } else { log::Level::Warn };
            log::log!(level, "the link to the coordinator, {}, has ended: {why}", leader.name);
            standing.leader = Some((leader.clone(), self.runtime.now()));
            self.look_again.raise();
        } else if standing.link.as_ref().err() != Some(&why) {
            log::warn!("no link to the coordinator, {}: {why}", leader.name);
        }
        standing.link = Err(why);
        self.note_change();
    }

    /// Dials a member, which may be this one.
    pub(super) async fn dial(self: &Rc<Self>, name: &str) -> Result<Line<Up, Down>, String> {
        if name == self.name() {
            let (near, far) = Line::pair();
            self.accept(far);
            return Ok(near);
        }
        let line = self.runtime.within(self.settings.lease / 2, self.host.dial(name)).await;
        line.unwrap_or_else(|| Err("it does not answer".into()))
    }

    /// It only ends with an error.
    async fn keep_link(self: &Rc<Self>, leader: &Leader) -> Result<(), String> {
        let line = self.dial(&leader.name).await?;
        let (name, keys) = (self.name().into(), self.settings.keyring.borrow().to_set());
        line.send(Up::Join { version: VERSION, name, term: leader.term, keys });
        let beating = async {
            loop {
                self.runtime.sleep(self.settings.beat()).await;
                line.send(Up::Beat);
            }
        };
        let listening = async {
            loop {
                let first = self.runtime.within(self.settings.lease, line.incoming.recv()).await;
                let first = first.ok_or("it has gone silent")?.map_err(|_| "it has closed")?;
                in_turn(first, &line.incoming).try_for_each(|it| self.obey(it, &line, leader))?;
                future::yield_now().await;
            }
        };
        future::or(listening, beating).await
    }

    fn obey(
        self: &Rc<Self>,
        message: Down,
        line: &Line<Up, Down>,
        leader: &Leader,
    ) -> Result<(), String> {
        match message {
            Down::Joined { version, gateway } => {
                check_version(version)?;
                log::info!("following {} in term {}", leader.name, leader.term);
                line.send(Up::Draining(self.is_draining()));
                self.relay.borrow_mut().attach(line.out.clone(), gateway, self.runtime.now());
                self.standing.borrow_mut().link = Ok(line.out.clone());
                self.note_change();
            }
            Down::Refused(why) => return Err(why),
            Down::Beat | Down::Probed { .. } => {}
            Down::Coordinator(message) => self.relay.borrow_mut().send_down(message),
            Down::Keys(keys) => drop(self.learn_keys(&keys)),
            Down::Drain(is_draining) => self.drain(is_draining),
            Down::Describe(number) => {
                let (described, out) = (self.host.describe(), line.out.clone());
                self.runtime.spawn(async move {
                    let _ = out.try_send(Up::Described(number, described.await));
                });
            }
        }
        Ok(())
    }
}
