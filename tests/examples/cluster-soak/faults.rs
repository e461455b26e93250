//! What befalls the masters and their database.

use rustix::process::Signal;

use crate::cluster::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Coordinator(Harm),
    Follower(Harm),
    DatabaseStopped,
    DatabaseCrashed,
    DatabaseFrozen,
    /// The server ends every connection, again and again, whatever each is doing.
    ConnectionsDropped,
    /// The server crashes for good, and its replica takes its place.
    Promotion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Killed,
    Stopped,
    Frozen,
    CutFromAll,
    CutFromDatabase,
    CutFromMasters,
    CutFromAgents,
}

const HARMS: [Harm; 7] = [
    Harm::Killed,
    Harm::Stopped,
    Harm::Frozen,
    Harm::CutFromAll,
    Harm::CutFromDatabase,
    Harm::CutFromMasters,
    Harm::CutFromAgents,
];

const DROP_CONNECTIONS: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND pid != pg_backend_pid()";

/// One of each, in the order that they are to be taken from the end.
pub fn shuffled(rng: &mut fastrand::Rng) -> Vec<Fault> {
    use Fault::{ConnectionsDropped, DatabaseCrashed, DatabaseFrozen, DatabaseStopped};
    let mut all = vec![DatabaseStopped, DatabaseCrashed, DatabaseFrozen, ConnectionsDropped];
    all.extend(HARMS.map(Fault::Coordinator));
    all.extend(HARMS.map(Fault::Follower));
    rng.shuffle(&mut all);
    all
}

/// A fault that has begun.
pub struct Struck {
    pub fault: Fault,
    /// The master that it has hit.
    pub victim: Option<usize>,
}

impl Fault {
    /// Whether the cluster has to go on without its coordinator.
    pub fn loses_coordinator(self) -> bool {
        use Harm::{CutFromAll, CutFromDatabase, Frozen, Killed, Stopped};
        matches!(self, Fault::Coordinator(Killed | Stopped | Frozen | CutFromAll | CutFromDatabase))
    }
}

impl Cluster {
    pub fn strike(&mut self, fault: Fault, rng: &mut fastrand::Rng) -> Struck {
        let coordinator = self.coordinator();
        let follower = (coordinator + rng.usize(1..self.masters.len())) % self.masters.len();
        let (server, database, mut victim) = (&mut self.server, &self.database, None);
        match fault {
            Fault::Coordinator(harm) => self.harm(*victim.insert(coordinator), harm),
            Fault::Follower(harm) => self.harm(*victim.insert(follower), harm),
            Fault::DatabaseStopped => database.within(|| server.stop()),
            Fault::DatabaseCrashed | Fault::Promotion => database.within(|| server.crash()),
            Fault::DatabaseFrozen => server.freeze(),
            Fault::ConnectionsDropped => {}
        }
        Struck { fault, victim }
    }

    /// For each moment while the fault lasts.
    pub fn keep_up(&self, struck: &Struck) {
        if struck.fault == Fault::ConnectionsDropped {
            self.database.within(|| self.server.sql(DROP_CONNECTIONS));
        }
    }

    fn harm(&mut self, at: usize, harm: Harm) {
        let signal = match harm {
            Harm::Killed => Signal::KILL,
            Harm::Stopped => Signal::TERM,
            Harm::Frozen => return self.signal(at, Signal::STOP),
            _ => return self.cut(at, harm),
        };
        self.masters[at].process.take().map(|mut process| process.end_with(signal));
    }

    fn signal(&mut self, at: usize, signal: Signal) {
        self.masters[at].process.iter_mut().for_each(|process| process.signal(signal));
    }

    fn cut(&self, at: usize, harm: Harm) {
        let host = &self.masters[at].host;
        let others = self.masters.iter().map(|it| &it.host).filter(|it| it.address != host.address);
        let peers = others
            .map(|other| (other, Harm::CutFromMasters))
            .chain([(&self.database, Harm::CutFromDatabase), (&self.hub, Harm::CutFromAgents)]);
        for (peer, _) in peers.filter(|(_, by)| harm == *by || harm == Harm::CutFromAll) {
            host.cut_from(peer);
        }
    }

    pub fn mend(&mut self, Struck { fault, victim }: &Struck) {
        let (server, database) = (&mut self.server, &self.database);
        match (fault, *victim) {
            (Fault::DatabaseStopped | Fault::DatabaseCrashed, _) => {
                database.within(|| server.start_again())
            }
            (Fault::DatabaseFrozen, _) => server.thaw(),
            (Fault::Promotion, _) => database.within(|| {
                *server = self.replica.take().expect("there is one replica, and one promotion");
                server.promote();
            }),
            (_, Some(at)) if self.masters[at].process.is_none() => self.start_master(at),
            (_, Some(at)) => {
                self.signal(at, Signal::CONT);
                let masters = self.masters.iter().map(|it| &it.host);
                masters.chain([&self.database, &self.hub]).for_each(|host| host.mend());
            }
            (_, None) => {}
        }
    }
}
