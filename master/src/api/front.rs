//! The API's port on a master of a cluster, whose routes are served by the coordinator.
//!
//! TLS ends here. A connection whose first request is an agent's, or asks after this master's
//! health, stays here. Any other is passed on whole.

use std::net::SocketAddr;
use std::rc::Rc;

use pinch_config::Config;
use pinch_http::{Handler, Io, Request, Response, StatusCode, Task, header};
use pinch_tunnel::websocket::PROTOCOL;

use super::monitoring::TEXT;
use super::{AgentsUpgrade, Settings};
use crate::runtime::Runtime;

/// The way to the coordinator.
pub trait Onward: 'static {
    /// Why a balancer should send nothing here, if so. Anyone may be told.
    fn unreadiness(&self) -> Option<&'static str>;

    /// Gives the connection back if no coordinator has taken it in time.
    fn pass(
        &self,
        io: Box<dyn Io>,
        address: SocketAddr,
    ) -> impl Future<Output = Option<Box<dyn Io>>>;
}

struct Front<T> {
    runtime: Runtime,
    root_prefix: String,
    agents: AgentsUpgrade,
    onward: Rc<T>,
}

/// Opens the port, if the config asks for one.
pub fn open_front(
    runtime: &Runtime,
    config: &Config,
    agents: AgentsUpgrade,
    onward: Rc<impl Onward>,
) -> Result<(), String> {
    let Some(settings) = Settings::read(config)? else { return Ok(()) };
    let server = Rc::new(super::bind(&settings)?);
    let front =
        Front { runtime: runtime.clone(), root_prefix: settings.root_prefix, agents, onward };
    runtime.spawn(server.serve(Rc::new(front)));
    Ok(())
}

impl<T> Front<T> {
    /// Whether a request's target is this route.
    fn is_at(&self, target: &str, route: &str) -> bool {
        let path = target.split('?').next().unwrap_or_default();
        let wanted = self.root_prefix.split('/').chain([route]).filter(|it| !it.is_empty());
        path.split('/').filter(|it| !it.is_empty()).eq(wanted)
    }

    fn keeps(&self, head: &str) -> bool {
        let target = head.split(' ').nth(1).unwrap_or_default();
        let is_agents = |(name, value): (&str, &str)| {
            name.eq_ignore_ascii_case("sec-websocket-protocol") && value.trim() == PROTOCOL
        };
        self.is_at(target, "healthz")
            || self.is_at(target, "readyz")
            || head.lines().filter_map(|line| line.split_once(':')).any(is_agents)
    }
}

impl<T: Onward> Handler for Front<T> {
    async fn divert(
        &self,
        arrival: pinch_http::Arrival<'_>,
    ) -> std::io::Result<Option<Box<dyn Io>>> {
        let address = arrival.address();
        let (head, io) = arrival.peek().await?;
        Ok(if self.keeps(&head) { Some(io) } else { self.onward.pass(io, address).await })
    }

    async fn handle(self: &Rc<Self>, request: &mut Request) -> Response {
        if let Some(response) = (self.agents)(request) {
            return response;
        }
        let path = request.head.uri.path();
        let response = match self.onward.unreadiness() {
            _ if self.is_at(path, "healthz") => Response::new(TEXT, "ok\n"),
            None if self.is_at(path, "readyz") => Response::new(TEXT, "ready\n"),
            why => {
                let why = why.unwrap_or("the coordinator does not answer");
                Response::new(TEXT, format!("not ready: {why}\n"))
                    .with(header::RETRY_AFTER, "5")
                    .status(StatusCode::SERVICE_UNAVAILABLE)
            }
        };
        // The next request may be for the coordinator.
        response.with(header::CONNECTION, "close").with(header::CACHE_CONTROL, "no-store")
    }

    fn spawn(&self, task: Task) {
        self.runtime.spawn(task);
    }
}
