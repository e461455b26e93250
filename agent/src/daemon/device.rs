//! Builds the parts of one device, real or proxied, and connects them. No part refers back to
//! [`Device`].

use std::cell::RefCell;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use pinch_config::{Config, key};
use pinch_link::Signal;
use pinch_value::Value;

use super::automation::Automation;
use super::connector::{Connector, Visit};
use super::dial::Dialler;
use super::environment::Environment;
use super::events::Events;
use super::grains::Grains;
use super::identity::{self, Identity};
use super::intake::Intake;
use super::jobs::Jobs;
use super::launcher::Launcher;
use super::local::Local;
use super::pump::Pump;
use super::relay::Relay;
use super::services::Services;
use super::session::Sessions;
use super::shells::Shells;
use super::tasks::Tasks;
use super::traffic::Traffic;
use super::trust::Trust;
use super::uplink::Uplink;
use crate::limits::SETTLING;

/// Holds only the parts that opening and closing need. The others are owned by the parts that use
/// them.
pub struct Device {
    config: Config,
    tasks: Tasks,
    jobs: Rc<Jobs>,
    events: Rc<Events>,
    automation: Rc<Automation>,
    local: Rc<Local>,
    connector: Rc<Connector>,
    /// Raised when a job ends or the master says something, heartbeats apart.
    has_worked: Rc<Signal>,
}

impl Device {
    pub fn new(mut config: Config, tasks: Tasks) -> Result<Self, String> {
        let identity = Identity::load(&config)?;
        let trust = Trust::load(&config)?;
        // Jobs see the config, and have no business with the token.
        if !config.enrol_token().is_empty() {
            config.set(key::enrol_token, Value::Null);
        }
        let config = &config;
        let (changed, has_worked) = (Rc::<Signal>::default(), Rc::<Signal>::default());
        let (uplink, environment) = (Rc::<Uplink>::default(), Rc::<Environment>::default());
        let grains = Rc::new(Grains::collect(config, uplink.clone())?);
        let jobs = Rc::new(Jobs::new(config, changed.clone()));
        let relay = Rc::new(RefCell::new(Relay::new(uplink.clone())));
        let events =
            Rc::new(Events::new(config, &identity.id, &tasks, uplink.clone(), changed.clone()));
        let automation = Rc::new(Automation::new(
            config,
            &tasks,
            &uplink,
            &grains,
            &environment,
            &jobs,
            &events,
        ));
        let dialler = Rc::new(Dialler::new(config, identity, trust, grains.clone()));
        let services = Services {
            id: dialler.identity.id.clone(),
            #[cfg(feature = "states")]
            proof: super::proof::Proof::new(&tasks, &dialler),
            grains: grains.clone(),
            environment: environment.clone(),
            jobs: jobs.clone(),
            events: events.clone(),
            uplink: uplink.clone(),
            automation: automation.clone(),
        };
        let local = Rc::new(Local::new(&tasks, jobs.clone(), relay.clone(), services));
        let shells = Shells::new(config, &tasks, &uplink, &environment, &grains, &jobs);
        let launcher =
            Launcher::new(config, &tasks, &grains, environment, &jobs, &automation, &local)?;
        let intake = Intake::new(config, grains.clone(), jobs.clone(), uplink.clone());
        let traffic = Rc::new(Traffic::new(
            uplink.clone(),
            intake,
            jobs.clone(),
            relay,
            shells,
            events.clone(),
            changed.clone(),
        ));
        let sessions = Sessions {
            dialler,
            grains,
            uplink: uplink.clone(),
            traffic: traffic.clone(),
            automation: automation.clone(),
            has_worked: has_worked.clone(),
        };
        let pump = Pump {
            jobs: jobs.clone(),
            uplink,
            traffic,
            launcher: Rc::new(launcher),
            automation: automation.clone(),
            changed,
            has_worked: has_worked.clone(),
        };
        tasks.spawn(pump.run());
        let (config, connector) = (config.clone(), Rc::new(Connector::new(config, sessions)));
        Ok(Self { config, tasks, jobs, events, automation, local, connector, has_worked })
    }

    /// Takes up the outbox, and starts listening for workers and for the master.
    pub fn open(&self) {
        self.jobs.recover(pinch_modules::grains::boot_id(&self.config).unwrap_or_default());
        self.events.recover();
        self.tasks.spawn(self.local.clone().listen(self.config.sock_dir()));
        self.automation.open();
        if self.config.is_masterless() {
            log::info!("file_client is local, so no master is dialled");
        } else {
            let instance = identity::instance(&self.config, self.jobs.read().salt());
            self.tasks.spawn(self.connector.clone().keep(instance));
        }
    }

    /// In place of [`open`](Self::open): serves one caller, over a link that takes no jobs.
    pub async fn visit(&self, caller: UnixStream, report: &dyn Fn(Visit)) -> Result<(), String> {
        self.tasks.spawn(self.local.clone().serve(caller, None));
        self.connector.visit(report).await
    }

    /// Lets go of what starting up, connecting or a run of jobs has left in memory.
    pub fn shed_when_idle(&self) -> impl Future<Output = ()> + use<> {
        let has_worked = self.has_worked.clone();
        async move {
            loop {
                while pinch_link::within(SETTLING, has_worked.wait()).await.is_some() {}
                pinch_os::memory::shed();
                has_worked.wait().await;
            }
        }
    }
}

/// What an agent that fronts devices needs of its own device, and of those.
#[cfg(feature = "states")]
impl Device {
    pub fn automation(&self) -> &Automation {
        &self.automation
    }

    pub fn trust(&self) -> std::cell::Ref<'_, Trust> {
        self.connector.trust()
    }

    /// Starts nothing more and stops what runs. True while something has yet to end.
    pub fn wind_down(&self) -> bool {
        self.automation.hold_schedule();
        self.jobs.stop_all()
    }

    /// Ends the device's tasks, and with them its link and its sockets.
    pub fn close(&self) {
        self.tasks.close();
    }
}
