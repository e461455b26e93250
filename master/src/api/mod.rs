//! The HTTP API: Salt's routes, the resource API, monitoring, and the commands of a laptop.
//!
//! `routes.rs` lists every route with what it needs. A route turns a request into one for the gate,
//! and writes what comes back; it decides nothing about who may do or see what. The console's
//! pages are rows of that table too. `pinch_http` has the server and its limits.

mod answer;
mod call;
mod clients;
mod commands;
mod console;
mod feed;
mod front;
mod lowstate;
mod metrics;
mod monitoring;
mod routes;
mod salt;
mod sessions;
mod settings;
mod sign_on;
mod streams;
mod v1;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_config::Config;
use pinch_http::{
    Format, Handler, Io, Problem, Request, Response, Server, StatusCode, Task, header,
};
use pinch_value::map;
use smol::lock::Semaphore;

use self::call::Call;
use self::feed::Feeds;
pub use self::front::{Onward, open_front};
pub use self::routes::{Family, Needs, Route, routes};
use self::routes::{Found, Router};
use self::settings::Settings;
use self::sign_on::SignOn;
use crate::console::Console;
use crate::control::Control;
use crate::events::Events;
use crate::fleet::Fleet;
use crate::limits::REMOTE_COMMANDS;
use crate::reactor::Reactor;

/// The parts of the master that the API is given. All but `control` are only counted, or read for
/// someone whom the gate has let through.
#[derive(Clone)]
pub struct Parts {
    pub config: Config,
    pub control: Rc<Control>,
    pub events: Rc<Events>,
    pub fleet: Rc<Fleet>,
    pub reactor: Rc<Reactor>,
    pub agents: AgentsUpgrade,
}

/// Answers a request if it is an agent's, which then leaves the API for a gateway.
pub type AgentsUpgrade = Rc<dyn Fn(&mut Request) -> Option<Response>>;

struct Api {
    master: Parts,
    settings: Settings,
    router: Router,
    server: Rc<Server>,
    sign_on: Option<SignOn>,
    console: Console,
    feeds: Feeds,
    /// Bodies that may take long to read take turns, away from the master's own thread.
    decoder: Semaphore,
    /// The same for those who have shown no token, so that they hold up nobody who has.
    strangers_decoder: Semaphore,
    commands: Arc<Semaphore>,
    /// Since 1970.
    started: Duration,
    /// How many requests have had each status.
    answered: RefCell<BTreeMap<u16, u64>>,
}

/// For `--check-config`.
pub fn check(config: &Config) -> Result<(), String> {
    let Some(settings) = Settings::read(config)? else { return Ok(()) };
    settings.certificates().and(SignOn::new(config)).map(drop)
}

fn bind(settings: &Settings) -> Result<Server, String> {
    settings.warnings.iter().for_each(|warning| log::warn!("rest_cherrypy: {warning}"));
    let (host, port) = (&settings.host, settings.port);
    let server = Server::bind((host, port), settings.certificates()?)
        .map_err(|error| format!("the API cannot listen on {host}, port {port}: {error}"))?;
    log::info!("the API is listening on {host}, port {port}");
    Ok(server)
}

/// Opens the port, if the config asks for one.
pub fn start(master: Parts) -> Result<(), String> {
    let Some(settings) = settings_for(&master)? else { return Ok(()) };
    let (runtime, server) = (master.control.runtime.clone(), Rc::new(bind(&settings)?));
    runtime.spawn(server.clone().serve(api(master, settings, server)?));
    Ok(())
}

/// Serves a connection that a master of the cluster has accepted from this address.
pub type Visits = Box<dyn Fn(Box<dyn Io>, SocketAddr)>;

/// For a cluster's coordinator, if the config asks for an API. The ports are [`open_front`]'s.
pub fn for_visits(master: Parts) -> Result<Option<Visits>, String> {
    let Some(settings) = settings_for(&master)? else { return Ok(None) };
    let api = api(master, settings, Server::behind_others().into())?;
    Ok(Some(Box::new(move |io, address| api.server.take(io, address, &api))))
}

fn api(master: Parts, settings: Settings, server: Rc<Server>) -> Result<Rc<Api>, String> {
    let sign_on = SignOn::new(&master.config)?;
    master.control.operations.host_console(Box::new(console::Beside::of(&settings)));
    Ok(Rc::new(Api::new(master, settings, server, sign_on)))
}

/// Without any, the console may have a port to itself.
fn settings_for(master: &Parts) -> Result<Option<Settings>, String> {
    let settings = Settings::read(&master.config)?;
    if settings.is_none() {
        console::Alone::start(master.clone());
    }
    Ok(settings)
}

impl Handler for Api {
    async fn handle(self: &Rc<Self>, request: &mut Request) -> Response {
        if !self.settings.is_console_alone
            && let Some(response) = (self.master.agents)(request)
        {
            return response;
        }
        let (family, found) = self.router.find(request);
        let response = match found {
            Ok(Found::Route(route, parts)) => {
                let served = Call::serve(self, request, route, parts).await;
                let response =
                    served.unwrap_or_else(|problem| self.refuse(family, request, problem));
                // The path itself may hold a token.
                log::debug!("{} {}: {}", route.method, route.path, response.status);
                response
            }
            Ok(Found::Methods(allowed)) => other_method(family, request, &allowed),
            Err(problem) => self.refuse(family, request, problem),
        };
        *self.answered.borrow_mut().entry(response.status.as_u16()).or_default() += 1;
        self.share(request, response)
            .or_with(header::SERVER, "pinch")
            .or_with(header::CACHE_CONTROL, "no-store")
            .or_with(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
            .or_with(header::X_FRAME_OPTIONS, "SAMEORIGIN")
    }

    fn spawn(&self, task: Task) {
        self.master.control.runtime.spawn(task);
    }
}

impl Api {
    fn new(master: Parts, settings: Settings, server: Rc<Server>, sign_on: Option<SignOn>) -> Self {
        let Control { runtime, operations, .. } = &*master.control;
        Self {
            router: Router::new(&settings, sign_on.is_some()),
            console: Console::new(runtime, &master.config, operations, &master.reactor),
            started: runtime.unix_time(),
            master,
            settings,
            server,
            sign_on,
            feeds: Feeds::default(),
            decoder: Semaphore::new(1),
            strangers_decoder: Semaphore::new(1),
            commands: Semaphore::new(REMOTE_COMMANDS).into(),
            answered: RefCell::default(),
        }
    }

    fn refuse(&self, family: Family, request: &Request, problem: Problem) -> Response {
        match family {
            Family::Console => self.console_refusal(request, &problem),
            _ => refusal(family, request, problem),
        }
    }

    /// Lets the pages of the sites in `cors_origin` read an answer.
    fn share(&self, request: &Request, response: Response) -> Response {
        let response = match request.header(header::ORIGIN) {
            Some(origin) if self.settings.trusts_site_of(request) => response
                .with(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)
                .with(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"),
            Some(_) if self.settings.is_open_to_all_sites() => {
                response.with(header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")
            }
            _ => return response,
        };
        let headers = "Authorization, Cache-Control, Content-Type, Idempotency-Key, X-Auth-Token, \
                       X-Requested-With";
        response
            .with(header::VARY, "Origin")
            .with(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, DELETE")
            .with(header::ACCESS_CONTROL_ALLOW_HEADERS, headers)
            .with(header::ACCESS_CONTROL_EXPOSE_HEADERS, "Location, X-Auth-Token")
    }
}

/// The answer for a path that has routes, but none for this method.
fn other_method(family: Family, request: &Request, allowed: &str) -> Response {
    let response = if request.head.method == "OPTIONS" {
        Response::empty(StatusCode::NO_CONTENT)
    } else {
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}"));
        refusal(family, request, problem)
    };
    response.with(header::ALLOW, allowed)
}

fn refusal(family: Family, request: &Request, Problem { status, message }: Problem) -> Response {
    let response = match family {
        Family::Resources => v1::problem(status, message),
        Family::Salt | Family::Own | Family::Console => {
            let format = request.format().unwrap_or(Format::Json);
            format.respond(map! { "status" => u32::from(status.as_u16()), "return" => message })
        }
    };
    match status {
        StatusCode::UNAUTHORIZED => response.with(header::WWW_AUTHENTICATE, "Bearer"),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
            response.with(header::RETRY_AFTER, "5")
        }
        _ => response,
    }
    .status(status)
}
