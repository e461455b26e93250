//! Starts a job's worker, and reports its end.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::rc::Rc;

use pinch_config::Config;
use pinch_link::Connection;
use pinch_proto::{Ending, Lane, Message, Payload, Status, Ticket};
use pinch_value::pack::pack;

use super::automation::Automation;
use super::environment::Environment;
use super::grains::Grains;
use super::jobs::Jobs;
use super::local::Local;
use super::program::{reap, this_program};
use super::tasks::Tasks;
use crate::jobs::Launch;
use crate::worker::{self, protocol::ToWorker};

pub struct Launcher {
    config: Config,
    packed_config: Payload,
    tasks: Tasks,
    grains: Rc<Grains>,
    environment: Rc<Environment>,
    jobs: Rc<Jobs>,
    automation: Rc<Automation>,
    local: Rc<Local>,
}

fn packed(config: &Config) -> Result<Payload, String> {
    Ok(pack(&config.map().clone().into()).map_err(|error| format!("the config: {error}"))?.into())
}

impl Launcher {
    pub fn new(
        config: &Config,
        tasks: &Tasks,
        grains: &Rc<Grains>,
        environment: Rc<Environment>,
        jobs: &Rc<Jobs>,
        automation: &Rc<Automation>,
        local: &Rc<Local>,
    ) -> Result<Self, String> {
        Ok(Self {
            config: config.clone(),
            packed_config: packed(config)?,
            tasks: tasks.clone(),
            grains: grains.clone(),
            environment,
            jobs: jobs.clone(),
            automation: automation.clone(),
            local: local.clone(),
        })
    }

    pub fn launch(&self, Launch { assignment, payload, queued }: Launch) {
        let ticket = assignment.ticket;
        log::info!("job {ticket}: running {}", assignment.function);
        let (socket, mut child) = match self.start_process(ticket) {
            Ok(started) => started,
            Err(error) => {
                let why = format!("not run: cannot start a worker: {error}");
                return self.jobs.edit().worker_gone(ticket, Status::cut(Ending::Refused, &why));
            }
        };
        self.jobs.edit_quietly().launched(ticket, child.id());
        let proxied = self.automation.proxied_config();
        let config = self.jobs.with_blackout(proxied.as_ref().unwrap_or(&self.config)).or(proxied);
        let config = config.and_then(|config| packed(&config).ok());
        let connection = Rc::new(Connection::default());
        for (message, payload) in [
            (ToWorker::Config, config.unwrap_or_else(|| self.packed_config.clone())),
            (ToWorker::Grains, self.grains.packed()),
            (
                if queued { ToWorker::RunQueued(assignment) } else { ToWorker::Run(assignment) },
                payload,
            ),
        ] {
            connection.send(Lane::Ordered, Message::new(&message).with(payload));
        }
        self.jobs.attach(ticket, connection.clone());
        let (local, jobs) = (self.local.clone(), self.jobs.clone());
        self.tasks.spawn(async move {
            local.serve(socket, Some((ticket, connection))).await;
            let why = format!("its worker ended early ({})", reap(&mut child).await);
            jobs.edit().worker_gone(ticket, Status::cut(Ending::Stopped, &why));
        });
    }

    fn start_process(&self, ticket: Ticket) -> io::Result<(UnixStream, Child)> {
        let spool = self.jobs.read().spool(ticket).ok_or(io::ErrorKind::NotFound)?.try_clone()?;
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = this_program();
        self.environment.apply(&mut command);
        let child = command.arg(worker::FLAG).stdin(OwnedFd::from(theirs)).stdout(spool).spawn()?;
        Ok((ours, child))
    }
}
