//! Every path of the console, with what it needs of its visitor.

use std::pin::Pin;

use pinch_http::{Response, Result, StatusCode};
use pinch_proto::{AgentId, Jid};

use super::actions::{ACTIONS, Action};
use super::layout::{self, Page};
use super::pages::{
    audit, automation, device, devices, enrolment, job, jobs, overview, releases, run, tokens,
};
use super::terminal::{live, replay};
use super::{ROOT, Visit, assets};

/// The gate does the checking. A page leaves out, or explains, any part that needs more.
#[derive(Clone, Copy)]
pub enum Needs {
    Nothing,
    Login,
    Runner(&'static str),
}

pub enum Reply {
    Response(Response),
    /// A return that the visitor may see, to be streamed from the store as a file.
    Download(Jid, AgentId),
}

/// What a route's function gives.
pub(super) enum Served {
    Page(Page),
    Reply(Reply),
}

impl From<Page> for Served {
    fn from(page: Page) -> Self {
        Self::Page(page)
    }
}

impl From<Response> for Served {
    fn from(response: Response) -> Self {
        Self::Reply(Reply::Response(response))
    }
}

type Serving<'a> = Pin<Box<dyn Future<Output = Result<Served>> + 'a>>;

#[derive(Clone, Copy)]
enum Serve {
    Plain(for<'a> fn(&'a mut Visit<'_>) -> Serving<'a>),
    Action(&'static Action),
}

#[derive(Clone, Copy)]
pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub needs: Needs,
    serve: Serve,
}

macro_rules! table {
    ($($method:ident $path:literal, $needs:expr => $serve:path;)*) => {
        &[$(Route {
            method: stringify!($method),
            path: concat!("/console", $path),
            needs: $needs,
            serve: Serve::Plain(|visit| {
                Box::pin(async move { $serve(visit).await.map(Served::from) })
            }),
        },)*]
    };
}

const PAGES: &[Route] = table! {
    GET "/assets/{version}/{file}", Needs::Nothing => assets::serve;
    GET "", Needs::Runner("fleet.status") => overview::page;
    GET "/devices", Needs::Runner("fleet.status") => devices::page;
    GET "/devices.csv", Needs::Runner("fleet.status") => devices::csv;
    GET "/devices/{id}", Needs::Runner("fleet.status") => device::status;
    GET "/devices/{id}/states", Needs::Runner("fleet.status") => device::states;
    GET "/devices/{id}/history", Needs::Runner("fleet.status") => device::history;
    GET "/devices/{id}/grains", Needs::Runner("fleet.status") => device::grains;
    GET "/devices/{id}/pillar", Needs::Runner("fleet.status") => device::pillar;
    GET "/devices/{id}/schedules", Needs::Runner("fleet.status") => device::schedules;
    GET "/devices/{id}/schedules/asked", Needs::Login => device::asked_schedules;
    GET "/devices/{id}/terminal", Needs::Runner("fleet.status") => device::terminal;
    GET "/devices/{id}/terminal/socket", Needs::Login => live::socket;
    GET "/run", Needs::Login => run::page;
    POST "/run", Needs::Login => run::page;
    GET "/jobs", Needs::Runner("jobs.list_page") => jobs::page;
    GET "/jobs/{jid}", Needs::Runner("jobs.list_job") => job::page;
    GET "/jobs/{jid}/{id}", Needs::Runner("jobs.list_job") => job::one_device;
    GET "/jobs/{jid}/{id}/download", Needs::Runner("jobs.list_job") => job::download;
    GET "/releases", Needs::Runner("release.list") => releases::page;
    GET "/releases/compare", Needs::Runner("release.diff") => releases::compare;
    GET "/releases/paths", Needs::Runner("release.diff") => releases::paths;
    GET "/releases/file", Needs::Runner("release.diff") => releases::file;
    GET "/enrolment", Needs::Runner("key.finger") => enrolment::page;
    GET "/automation", Needs::Runner("event.read") => automation::events;
    GET "/automation/reactor", Needs::Runner("reactor.status") => automation::reactor;
    GET "/automation/schedules", Needs::Runner("jobs.list_page") => automation::schedules;
    GET "/audit", Needs::Runner("audit.search") => audit::log;
    GET "/audit/sessions", Needs::Runner("shell.list") => audit::sessions;
    GET "/audit/sessions/{session}", Needs::Runner("shell.recordings") => audit::recording;
    GET "/audit/sessions/{session}/frames", Needs::Login => replay::frames;
    GET "/audit/sessions/{session}/download", Needs::Login => replay::download;
    GET "/account", Needs::Login => tokens::page;
};

pub fn routes() -> impl Iterator<Item = Route> {
    let forms = ACTIONS.iter().flat_map(|action| {
        let (path, needs) = (action.path, Needs::Runner(action.runner));
        ["GET", "POST"].map(|method| Route { method, path, needs, serve: Serve::Action(action) })
    });
    PAGES.iter().copied().chain(forms)
}

impl Route {
    pub async fn serve(self, visit: &mut Visit<'_>) -> Reply {
        let served = match (self.needs, self.serve) {
            // Signing in leads to the overview, which those with grants on devices only cannot see.
            (Needs::Runner(runner), _)
                if self.path == ROOT && !visit.may(runner) && visit.clients.local =>
            {
                Ok(visit.redirect("run").into())
            }
            (Needs::Runner(runner), _) if let Err(problem) = visit.need(runner).await => {
                Err(problem)
            }
            (_, Serve::Plain(serve)) => serve(visit).await,
            (_, Serve::Action(action)) => action.serve(visit).await,
        };
        let page = match served {
            Ok(Served::Reply(reply)) => return reply,
            Ok(Served::Page(page)) => page,
            Err(problem) if matches!(self.needs, Needs::Nothing) => {
                return Reply::Response(layout::problem_page(&visit.site, visit.request, &problem));
            }
            Err(problem) => {
                // A refusal would only be repeated, but what is missing or busy may come.
                let is_settled = problem.status == StatusCode::FORBIDDEN || self.method == "POST";
                Page::of_problem(&problem).every(if is_settled { 0 } else { 5 })
            }
        };
        Reply::Response(layout::respond(visit, page))
    }
}
