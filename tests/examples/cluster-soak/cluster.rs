//! Three masters and their database, each on a host of its own, and the agents.

use std::process::Command;

use pinch_tests::{Bouncer, Fleet, Postgres, Process, json, wait_for, wait_until};

use crate::network::Host;
use crate::{events, jobs};

/// The first is the one that [`Fleet`]'s commands go to.
const NODES: [&str; 3] = ["master", "second", "third"];
const AGENTS: usize = 9;
/// An agent leaves a master that has gone silent after about twice this.
const HEARTBEAT_SECONDS: u32 = 4;

/// How the masters reach their database.
#[derive(Clone, Copy, PartialEq)]
pub enum Setup {
    Direct,
    /// Through PgBouncer, in transaction mode.
    Bouncer,
    /// The server has a synchronous replica, and the masters list both.
    Replica,
}

pub struct Master {
    pub node: &'static str,
    pub process: Option<Process>,
    pub host: Host,
}

pub struct Cluster {
    pub masters: Vec<Master>,
    pub agents: Vec<String>,
    pub fleet: Fleet,
    _bouncer: Option<Bouncer>,
    pub replica: Option<Postgres>,
    pub server: Postgres,
    pub database: Host,
    pub hub: Host,
}

fn start_database(setup: Setup) -> (Postgres, Option<Postgres>, Option<Bouncer>) {
    let server = Postgres::start_with("fsync = on").expect("PostgreSQL is installed");
    server.write("pg_hba.conf", "host all all all trust\nhost replication all all trust\n");
    server.sql("SELECT pg_reload_conf()");
    let replica = (setup == Setup::Replica).then(|| server.replica());
    if replica.is_some() {
        server.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
        server.sql("SELECT pg_reload_conf()");
        wait_until("the replica to be synchronous", || {
            server.sql("SELECT sync_state FROM pg_stat_replication") == "sync"
        });
    }
    let bouncer = (setup == Setup::Bouncer).then(|| server.bouncer().expect("it is installed"));
    (server, replica, bouncer)
}

impl Cluster {
    pub fn start(setup: Setup) -> Self {
        let plan = Fleet::plan().file("job.sh", jobs::SCRIPT);
        let fleet = plan.file("srv/react.sls", events::REACTION).lay_out();
        let log = fleet.path("network");
        let hub = Host::hub(&log);
        let database = hub.add(2, &log);
        database.publish_loopback();
        let (server, replica, bouncer) = database.within(|| start_database(setup));
        let first = bouncer.as_ref().map_or(server.port, |bouncer| bouncer.port);
        let ports = std::iter::once(first).chain(replica.as_ref().map(|it| it.port));
        let servers = Vec::from_iter(ports.map(|port| format!("{}:{port}", database.address)));
        let store = format!("postgresql://pinch@{}/postgres", servers.join(","));
        let masters = (11..).zip(NODES).map(|(number, node)| {
            let (host, mut config) = (hub.add(number, &log), events::master_config());
            config["store"] = json!(store);
            config["interface"] = json!(host.address.to_string());
            fleet.configure_master_node(node, config);
            Master { node, process: None, host }
        });
        let (masters, agents) = (masters.collect(), Vec::new());
        let mut cluster =
            Self { masters, agents, fleet, _bouncer: bouncer, replica, server, database, hub };
        cluster.start_masters();
        cluster.start_agents();
        cluster
    }

    fn start_masters(&mut self) {
        self.start_master(0);
        self.wait_answering(0);
        for (at, node) in NODES.iter().enumerate().skip(1) {
            let state = self.fleet.path(node).join("state");
            std::fs::create_dir_all(&state).expect("a folder is made");
            let keys = self.fleet.path("master/state/pki");
            let copied = Command::new("cp").arg("-a").args([keys, state]).status();
            assert!(copied.is_ok_and(|it| it.success()), "the keys cannot be copied");
            self.start_master(at);
            self.wait_answering(at);
        }
    }

    fn start_agents(&mut self) {
        let mut addresses =
            Vec::from_iter(self.masters.iter().map(|it| it.host.address.to_string()));
        for number in 0..AGENTS {
            let id = format!("agent-{number:02}");
            let config = json!({
                "master": addresses,
                "heartbeat_interval": HEARTBEAT_SECONDS,
                "recon_max": 1000,
            });
            self.fleet.add_agent(&id, config);
            self.agents.push(id);
            addresses.rotate_left(1);
        }
        self.agents.iter().for_each(|id| self.fleet.wait_up(id));
    }

    pub fn start_master(&mut self, at: usize) {
        let Master { node, process, host } = &mut self.masters[at];
        let (command, log) =
            (self.fleet.command("pinch-master", node, &[]), self.fleet.path(node).join("log"));
        *process = Some(host.within(|| Process::start(command, &log)));
    }

    pub fn wait_answering(&self, at: usize) {
        let node = self.masters[at].node;
        wait_until(&format!("{node} to answer"), || {
            self.fleet.spawn("pinch-key", node, &["-L"]).wait().code == 0
        });
    }

    /// The place of the master that has the lease, once one has.
    pub fn coordinator(&self) -> usize {
        wait_for("a coordinator", || {
            let holder = self.database.within(|| self.server.sql(HOLDER));
            self.masters.iter().position(|it| holder.contains(&it.host.address.to_string()))
        })
    }

    /// Starts again any master that has ended by itself, and names those.
    pub fn restart_ended(&mut self) -> Vec<&'static str> {
        let mut ended = Vec::new();
        for at in 0..self.masters.len() {
            if self.masters[at].process.as_mut().is_some_and(|it| !it.is_running()) {
                ended.push(self.masters[at].node);
                self.start_master(at);
            }
        }
        ended
    }
}

const HOLDER: &str = "SELECT holder FROM lease WHERE expiry > now()";
