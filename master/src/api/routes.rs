//! Every route, with what it needs of its caller.

use std::pin::Pin;

use pinch_http::{Problem, Request, Response, Result};

use super::call::Call;
use super::settings::Settings;
use super::v1::{self, Resource};
use super::{commands, console, monitoring, salt, sessions, sign_on, streams};

/// The gate does the checking. Before a route that is neither `Nothing` nor `Credentials` runs, its
/// caller must have shown a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    /// A password or a token in the body, and then the grants for what the body calls.
    Credentials,
    /// Any login. What it is shown is filtered by its grants.
    Login,
    /// The grants for what the request calls.
    Grants,
    /// The grant for this function, on the devices that the request names.
    Function(&'static str),
    Runner(&'static str),
    /// Leave to fire a webhook, unless `webhook_disable_auth` is set.
    Hook,
    /// Leave to read counts of the whole fleet, unless the route's `_disable_auth` key is set.
    Metrics,
}

/// How a route refuses, and whether a browser gets the `app` in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Salt,
    Resources,
    Own,
    Console,
}

pub(super) type Served<'a> = Pin<Box<dyn Future<Output = Result<Response>> + 'a>>;

#[derive(Clone, Copy)]
pub(super) enum Serve {
    Plain(for<'a> fn(&'a mut Call<'_>) -> Served<'a>),
    Resource(&'static Resource),
    Page(crate::console::Route),
}

#[derive(Clone, Copy)]
pub struct Route {
    pub method: &'static str,
    /// `{name}` stands for one segment, and `{name...}` for any number.
    pub path: &'static str,
    pub needs: Needs,
    pub family: Family,
    pub(super) serve: Serve,
}

macro_rules! table {
    ($($family:ident { $($method:ident $path:literal, $needs:expr => $serve:path;)* })*) => {
        &[$($(Route {
            method: stringify!($method),
            path: $path,
            needs: $needs,
            family: Family::$family,
            serve: Serve::Plain(|call| Box::pin($serve(call))),
        },)*)*]
    };
}

const PLAIN: &[Route] = table! {
    Salt {
        GET "/", Needs::Nothing => salt::welcome;
        POST "/", Needs::Grants => salt::lowstates;
        POST "/run", Needs::Credentials => salt::lowstates;
        GET "/login", Needs::Nothing => sessions::invite;
        POST "/login", Needs::Credentials => sessions::log_in;
        POST "/logout", Needs::Login => sessions::log_out;
        POST "/token", Needs::Credentials => sessions::tokens;
        GET "/minions", Needs::Function("grains.items") => salt::minions;
        GET "/minions/{id}", Needs::Function("grains.items") => salt::minions;
        POST "/minions", Needs::Grants => salt::start_jobs;
        GET "/jobs", Needs::Runner("jobs.list_jobs") => salt::jobs;
        GET "/jobs/{jid}", Needs::Runner("jobs.list_job") => salt::job;
        GET "/keys", Needs::Runner("key.list_all") => salt::keys;
        GET "/keys/{id}", Needs::Runner("key.finger") => salt::keys;
        POST "/keys", Needs::Credentials => salt::make_key;
        GET "/events", Needs::Login => streams::events;
        GET "/ws", Needs::Login => streams::socket;
        GET "/ws/{token}", Needs::Login => streams::socket;
        POST "/hook/{tag...}", Needs::Hook => salt::hook;
        GET "/stats", Needs::Metrics => monitoring::stats;
    }
    Own {
        GET "/commands", Needs::Grants => commands::carry;
        GET "/healthz", Needs::Nothing => monitoring::health;
        GET "/readyz", Needs::Nothing => monitoring::readiness;
        GET "/metrics", Needs::Metrics => monitoring::metrics;
        GET "/oidc/login", Needs::Nothing => sign_on::begin;
        GET "/oidc/callback", Needs::Credentials => sign_on::finish;
        GET "/api/v1/openapi.json", Needs::Nothing => v1::document;
        GET "/favicon.ico", Needs::Nothing => salt::favicon;
        GET "/static/{file...}", Needs::Nothing => salt::static_file;
        GET "/app/{page...}", Needs::Nothing => salt::app;
    }
    Console {
        GET "/console/sign-in", Needs::Nothing => console::home;
        POST "/console/sign-in", Needs::Credentials => console::sign_in;
        POST "/console/sign-out", Needs::Login => console::sign_out;
    }
};

/// With the paths that they have unless the config moves them.
pub fn routes() -> impl Iterator<Item = Route> {
    let page = |page: crate::console::Route| {
        let needs = match page.needs {
            crate::console::Needs::Nothing => Needs::Nothing,
            crate::console::Needs::Login => Needs::Login,
            crate::console::Needs::Runner(runner) => Needs::Runner(runner),
        };
        let (method, path) = (page.method, page.path);
        Route { method, path, needs, family: Family::Console, serve: Serve::Page(page) }
    };
    let own = v1::resources().map(Resource::route).chain(PLAIN.iter().copied());
    own.chain(crate::console::routes().map(page))
}

pub(super) enum Found {
    /// With the segments that its path's `{names}` stand for.
    Route(Route, Vec<String>),
    /// The path has routes, for these other methods.
    Methods(String),
}

/// The routes that the config leaves, each with the segments of its path. The first that fits wins.
pub(super) struct Router {
    routes: Vec<(Vec<String>, Route)>,
    resources: Vec<String>,
    console: Vec<String>,
    app: Option<Route>,
    /// What a browser gets at the root when there is no `app`.
    home: Option<Route>,
}

fn segments(path: &str) -> Vec<String> {
    path.split('/').filter(|segment| !segment.is_empty()).map(Into::into).collect()
}

fn fit(pattern: &[String], path: &[String]) -> Option<Vec<String>> {
    let (mut parts, mut path) = (Vec::new(), path.iter());
    for wanted in pattern {
        if wanted.ends_with("...}") {
            parts.extend(path.by_ref().cloned());
        } else if wanted.starts_with('{') {
            parts.push(path.next()?.clone());
        } else if path.next()? != wanted {
            return None;
        }
    }
    path.next().is_none().then_some(parts)
}

impl Router {
    pub fn new(settings: &Settings, has_sign_on: bool) -> Self {
        let place = |route: Route| {
            let (first, rest) = route
                .path
                .split_at(route.path[1..].find('/').map_or(route.path.len(), |at| at + 1));
            let first = match first {
                "/console" => settings.has_console.then_some(first),
                _ if settings.is_console_alone => None,
                "/login" | "/logout" | "/minions" | "/jobs" => {
                    settings.enable_sessions.then_some(first)
                }
                "/oidc" => has_sign_on.then_some(first),
                "/favicon.ico" => settings.favicon.as_ref().and(Some(first)),
                "/static" => settings.static_files.as_ref().and(Some(&*settings.static_path)),
                "/app" => settings.app.as_ref().and(Some(&*settings.app_path)),
                "/hook" => Some(&*settings.webhook_url),
                _ => Some(first),
            };
            Some((segments(&format!("{}{}{rest}", settings.root_prefix, first?)), route))
        };
        let routes: Vec<_> = routes().filter_map(place).collect();
        let app = routes.iter().map(|(_, route)| *route).find(|it| it.path.starts_with("/app/"));
        let home = routes.iter().map(|(_, route)| *route).find(|it| it.path == "/console/sign-in");
        let [resources, console] = [v1::ROOT, crate::console::ROOT]
            .map(|root| segments(&format!("{}{root}", settings.root_prefix)));
        Self { routes, resources, console, app, home }
    }

    pub fn find(&self, request: &Request) -> (Family, Result<Found>) {
        let written = request.head.uri.path().split('/').filter(|segment| !segment.is_empty());
        let is_under = |root: &[String]| written.clone().take(root.len()).eq(root);
        let family = match () {
            () if is_under(&self.resources) => Family::Resources,
            () if is_under(&self.console) && self.home.is_some() => Family::Console,
            () => Family::Salt,
        };
        (family, request.segments().and_then(|path| self.choose(request, &path, family)))
    }

    fn choose(&self, request: &Request, path: &[String], family: Family) -> Result<Found> {
        let method = match request.head.method.as_str() {
            "HEAD" => "GET",
            method => method,
        };
        let fitting = || {
            self.routes.iter().filter_map(|(pattern, route)| Some((*route, fit(pattern, path)?)))
        };
        let found = fitting().find(|(route, _)| route.method == method);
        let is_salts = found.as_ref().map_or(family, |(route, _)| route.family) == Family::Salt;
        let is_root = self.console.split_last().is_some_and(|(_, root)| root == path);
        match (found, self.app.or(self.home.filter(|_| is_root))) {
            (_, Some(app)) if is_salts && method == "GET" && request.wants_page() => {
                Ok(Found::Route(app, Vec::new()))
            }
            (Some((route, parts)), _) => Ok(Found::Route(route, parts)),
            (None, _) => match Vec::from_iter(fitting().map(|(route, _)| route.method)) {
                methods if methods.is_empty() => Err(Problem::not_found("there is no such path")),
                methods => Ok(Found::Methods(methods.join(", "))),
            },
        }
    }
}
