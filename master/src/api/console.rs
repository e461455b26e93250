//! Serves the [console](crate::console): its sessions, and its own port where there is no API.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::time::Duration;

use pinch_http::{Format, Problem, Request, Response, Result, StatusCode, header};
use pinch_value::map;

use super::answer::Part;
use super::call::{COOKIE, Call};
use super::lowstate::Client;
use super::settings::Settings;
use super::{Api, Parts, sessions, sign_on};
use crate::access::ADMINISTRATOR;
use crate::console::{self, Clients, Fields, Reply, SignIn, Site, Visit};
use crate::limits::LOGIN_BODY_BYTES;
use crate::operations::runners::{ConsoleAddress, ConsoleHost};

const USUAL_PORT: u16 = 8000;

/// Between attempts to listen on the stored port, while something else has it.
const LISTEN_AGAIN: Duration = Duration::from_secs(2);

impl Api {
    fn site(&self) -> Site {
        let base = format!("{}{}/", self.settings.root_prefix, console::ROOT);
        Site { base, has_api: !self.settings.is_console_alone }
    }

    fn password_backends(&self) -> Vec<&'static str> {
        let mut all = self.master.control.operations.access().password_backends();
        all.retain(|backend| self.settings.enable_sessions || *backend == ADMINISTRATOR);
        all
    }

    fn sign_in_page(
        &self,
        request: &Request,
        next: &str,
        refused: Option<(&Fields, &Problem)>,
    ) -> Response {
        let (backends, has_provider) = (&self.password_backends(), self.sign_on.is_some());
        SignIn { backends, has_provider, next, refused }.respond(&self.site(), request)
    }

    /// Someone without a session is asked to sign in, at the address that they want.
    pub(super) fn console_refusal(&self, request: &Request, problem: &Problem) -> Response {
        let wanted = request.head.uri.path_and_query().filter(|_| request.head.method == "GET");
        match problem.status {
            StatusCode::UNAUTHORIZED => {
                self.sign_in_page(request, wanted.map_or(&self.site().base, |it| it.as_str()), None)
            }
            _ => console::problem_page(&self.site(), request, problem),
        }
    }
}

async fn fields(call: &mut Call<'_>, most: usize) -> Result<Fields> {
    Ok(match call.route.method {
        "POST" => Fields::parse(&call.request.text(most.min(call.api.settings.body_bytes)).await?),
        _ => Fields::parse(call.request.head.uri.query().unwrap_or_default()),
    })
}

pub(super) async fn serve(call: &mut Call<'_>, route: console::Route) -> Result<Response> {
    let (fields, api) = (fields(call, usize::MAX).await?, call.api.clone());
    // The owner has made an administrator for the console, so that needs no more leave.
    let has =
        |client| call.principal.via() == ADMINISTRATOR || api.settings.clients.contains(&client);
    let local = has(Client::Local) || has(Client::LocalAsync);
    let mut visit = Visit {
        console: &api.console,
        site: api.site(),
        clients: Clients { local, runner: has(Client::Runner), wheel: has(Client::Wheel) },
        parts: call.parts.clone(),
        fields,
        principal: call.principal.clone(),
        request: call.request,
    };
    match route.serve(&mut visit).await {
        Reply::Response(response) => Ok(response),
        Reply::Download(jid, agent) => {
            let name = format!(
                "attachment; filename*=UTF-8''{}-{jid}.json",
                pinch_http::formats::escaped(agent.as_str())
            );
            let response = call.respond(Format::Json, Part::Return(jid, agent, None)).await?;
            Ok(response.with(header::CONTENT_DISPOSITION, &name))
        }
    }
}

fn to(page: &str) -> Response {
    Response::empty(StatusCode::SEE_OTHER).with(header::LOCATION, page)
}

pub(super) async fn home(call: &mut Call<'_>) -> Result<Response> {
    Ok(to(&call.api.site().base))
}

/// An administrator needs no `eauth`. A wrong password is always put to a backend, which slows guessing.
pub(super) async fn sign_in(call: &mut Call<'_>) -> Result<Response> {
    let (fields, base) = (fields(call, LOGIN_BODY_BYTES).await?, call.api.site().base);
    let next =
        Some(fields.text("next")).filter(|it| it.starts_with(&base) && sign_on::is_own_page(it));
    let [name, password, chosen] = ["username", "password", "eauth"].map(|key| fields.text(key));
    let backend = match call.operations().access().administrators.borrow().admits(name, password) {
        true => None,
        false => call.api.password_backends().into_iter().find(|it| ["", it].contains(&chosen)),
    };
    // Where there is no such backend, the guess was at an administrator's password, and counts as one.
    let backend = backend.unwrap_or(ADMINISTRATOR);
    let opened = async {
        let given = map! { "username" => name, "password" => password, "eauth" => backend };
        call.operations().log_in(sessions::login(call, &given)?).await.map_err(console::problem)
    };
    let next = next.unwrap_or(&base);
    Ok(match opened.await {
        Ok(session) => sessions::with_cookie(call, to(next), &session),
        Err(problem) => call.api.sign_in_page(call.request, next, Some((&fields, &problem))),
    })
}

pub(super) async fn sign_out(call: &mut Call<'_>) -> Result<Response> {
    call.operations().log_out(&call.principal).await;
    let cookie = sessions::cookie(call, COOKIE, "", 0, "Strict");
    Ok(to(&call.api.site().base).with(header::SET_COOKIE, &cookie))
}

/// The console on the API's port.
pub(super) struct Beside(Result<String, String>);

impl Beside {
    pub fn of(settings: &Settings) -> Self {
        let host = match settings.host.parse::<IpAddr>() {
            Ok(ip) if ip.is_unspecified() => pinch_config::Machine::current().host_name,
            Ok(IpAddr::V6(ip)) => format!("[{ip}]"),
            _ => settings.host.clone(),
        };
        let Settings { port, root_prefix, .. } = settings;
        let url = format!("{}://{host}:{port}{root_prefix}{}/", settings.scheme(), console::ROOT);
        Self(settings.has_console.then_some(url).ok_or("rest_cherrypy has `console: false`".into()))
    }
}

impl ConsoleHost for Beside {
    fn open(&self, _: Option<u16>) -> Result<ConsoleAddress, String> {
        Ok(ConsoleAddress { url: self.0.clone()?, own_port: None })
    }

    fn close(&self) {}
}

/// The console by itself, in plain HTTP on loopback, once the store has a port for it.
pub(super) struct Alone {
    master: Parts,
    /// It listens until the sender is dropped.
    listening: RefCell<Option<(u16, async_channel::Sender<()>)>>,
}

impl Alone {
    pub fn start(master: Parts) {
        let (runtime, operations) =
            (master.control.runtime.clone(), master.control.operations.clone());
        let alone = Rc::new(Self { master, listening: None.into() });
        operations.host_console(Box::new(Rc::downgrade(&alone)));
        runtime.clone().spawn(async move {
            let (stored, mut has_warned) =
                (|| operations.access().administrators.borrow().port, false);
            // A port that is taken must not keep the master from its devices.
            while let Some(Err(reason)) = stored().map(|port| alone.listen(port)) {
                if !std::mem::replace(&mut has_warned, true) {
                    log::warn!("{reason}");
                }
                runtime.sleep(LISTEN_AGAIN).await;
            }
            // The gate has it only weakly, so it lasts as long as this task.
            std::future::pending::<()>().await;
        });
    }

    /// Gives the port, which for 0 is the system's choice.
    fn listen(&self, port: u16) -> Result<u16, String> {
        if self.listening.borrow().as_ref().is_some_and(|(open, _)| *open == port) {
            return Ok(port);
        }
        let settings = Settings::of_console_alone(&self.master.config)?;
        let server = pinch_http::Server::bind((&settings.host, port), None).map_err(|error| {
            format!("the console cannot listen on port {port}: {error}; `pinch-run console.setup port=0` finds a free one")
        })?;
        let (port, server, (keep, dropped)) =
            (server.port(), Rc::new(server), async_channel::bounded(1));
        let api = Api::new(self.master.clone(), settings, server.clone(), None);
        let stopped = async move { _ = dropped.recv().await };
        self.master.control.runtime.spawn(smol::future::or(stopped, server.serve(Rc::new(api))));
        self.listening.replace(Some((port, keep)));
        log::info!("the console is listening on 127.0.0.1, port {port}");
        Ok(port)
    }
}

impl ConsoleHost for Weak<Alone> {
    fn open(&self, port: Option<u16>) -> Result<ConsoleAddress, String> {
        let alone = self.upgrade().ok_or("the master is stopping")?;
        let port = match port {
            Some(port) => alone.listen(port),
            None => alone.listen(USUAL_PORT).or_else(|_| alone.listen(0)),
        }?;
        Ok(ConsoleAddress {
            url: format!("http://127.0.0.1:{port}{}/", console::ROOT),
            own_port: Some(port),
        })
    }

    fn close(&self) {
        self.upgrade().inspect(|alone| drop(alone.listening.take()));
    }
}
