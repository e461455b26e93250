//! What stands around every page, and the headers that go with it.

use maud::{DOCTYPE, Markup, html};
use pinch_http::header::{self, HeaderName};
use pinch_http::{Problem, Request, Response, StatusCode};
use pinch_roots::Digest;

use super::ui::{self, Tone};
use super::{Site, Visit, assets};

/// Nothing runs, loads or is styled but by the master's own files, and no script can make markup
/// of a text but through the one policy in `morph.js`.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types page";

/// Each section's name, its icon, and its first pages with the runners that they need. It leads to
/// the first of those that the visitor may see.
type Section = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const SECTIONS: [Section; 8] = [
    (
        "Overview",
        "M2.5 2.5h4v5h-4zm7 0h4v2.5h-4zm0 6h4v5h-4zm-7 2.5h4v2.5h-4z",
        &[("./", "fleet.status")],
    ),
    (
        "Devices",
        "M4 4h8v8H4zM6.5 1.5V4m3-2.5V4m-3 8v2.5m3-2.5v2.5m-8-8H4m-2.5 3H4m8-3h2.5m-2.5 3h2.5",
        &[("devices", "fleet.status")],
    ),
    ("Run", "M2.5 4l4 4-4 4m6 0h5", &[("run", "")]),
    ("Jobs", "M6 4h7.5M6 8h7.5M6 12h7.5M2.5 4H3m-.5 4H3m-.5 4H3", &[("jobs", "jobs.list_page")]),
    (
        "Releases",
        "M8 1.5l5.5 3v7l-5.5 3-5.5-3v-7zM2.5 4.5L8 7.5l5.5-3M8 7.5v7",
        &[("releases", "release.list")],
    ),
    (
        "Enrolment",
        "M5.5 7.5a3 3 0 100 6 3 3 0 000-6m2.2.8L13.5 2.5m-2.5 2.5l2 2",
        &[("enrolment", "key.finger")],
    ),
    (
        "Automation",
        "M9 1.5L3 9h4.5L7 14.5 13 7H8.5z",
        &[("automation", "event.read"), ("automation/reactor", "reactor.status")],
    ),
    (
        "Audit",
        "M8 1.5l5.5 2V8c0 3-2.5 5.5-5.5 6.5C5 13.5 2.5 11 2.5 8V3.5zM5.5 8l2 2 3-4",
        &[("audit", "audit.search"), ("audit/sessions", "shell.list")],
    ),
];

pub(super) struct Page {
    section: &'static str,
    title: String,
    body: Markup,
    status: StatusCode,
    /// Seconds between refreshes; 0 for a page that nothing but its visitor changes.
    every: u32,
}

impl Page {
    pub fn new(section: &'static str, title: impl Into<String>, body: Markup) -> Self {
        Self { section, title: title.into(), body, status: StatusCode::OK, every: 2 }
    }

    pub fn every(self, every: u32) -> Self {
        Self { every, ..self }
    }

    pub fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn of_problem(problem: &Problem) -> Self {
        let (title, next) = match problem.status {
            StatusCode::FORBIDDEN => (
                "You may not do this",
                html! {
                    "Ask an administrator for it. " a href="account" { "Your account" } " lists what you may do."
                },
            ),
            StatusCode::UNAUTHORIZED => {
                ("Your session has ended", html! { a href="./" { "Sign in again" } "." })
            }
            StatusCode::NOT_FOUND => (
                "Not found",
                html! {
                    "Check the address, or start from " a href="./" { "the overview" } "."
                },
            ),
            _ => (
                "That did not work",
                html! { "Go back and try again. The master's log may say more." },
            ),
        };
        let body = html! {
            div.problem #problem { h1 { (title) } p { (ui::reason(&problem.message)) } p.about { (next) } }
        };
        Self::new("", title, body).status(problem.status).every(0)
    }
}

pub(super) fn logo() -> Markup {
    html! { span.logo { (ui::icon("M2 3.5L6.5 8 2 12.5M14 3.5L9.5 8l4.5 4.5")) "pinch" } }
}

fn navigation(visit: &Visit<'_>, current: &str) -> Markup {
    let is_open =
        |runner: &str| if runner.is_empty() { visit.clients.local } else { visit.may(runner) };
    let mark = |name: &str| (name == current).then_some("page");
    html! {
        header #side {
            a.brand href="./" { (logo()) }
            nav aria-label="Sections" {
                @for (name, shape, pages) in SECTIONS {
                    @if let Some((link, _)) = pages.iter().find(|(_, runner)| is_open(runner)) {
                        a href=(link) aria-current=[mark(name)] { (ui::icon(shape)) (name) }
                    }
                }
            }
            div.who {
                a href="account" aria-current=[mark("Account")] title="Your account and API tokens" {
                    (ui::icon("M8 2.5a2.75 2.75 0 100 5.5 2.75 2.75 0 000-5.5M2.5 14c.5-5 10.5-5 11 0"))
                    span { (&*visit.principal.user) }
                }
                button type="button" data-theme aria-label="Switch between light and dark" title="Light or dark" {
                    (ui::icon("M13.5 9.5A6 6 0 016.5 2.5a6 6 0 107 7"))
                }
                form method="post" action="sign-out" {
                    button aria-label="Sign out" title="Sign out" { (ui::icon("M6.5 2.5h-4v11h4M10.5 5l3 3-3 3m3-3H6")) }
                }
            }
        }
    }
}

/// The fills of bars, so that no share is told by its colour alone.
fn patterns() -> Markup {
    html! {
        svg.patterns aria-hidden="true" {
            @for (tone, lines) in [(Tone::Bad, "M-1 1l2-2M0 6l6-6M5 7l2-2"), (Tone::Warn, "M3 3h.01"), (Tone::Busy, "M3 0v6")] {
                pattern.(tone.class()) id={ "fill-" (tone.class()) } width="6" height="6" patternUnits="userSpaceOnUse" {
                    rect width="6" height="6" {} path d=(lines) {}
                }
            }
        }
    }
}

fn document(site: &Site, request: &Request, page: &Page, side: Option<Markup>) -> String {
    let version = assets::version();
    let asset = |name: &str| format!("assets/{version}/{name}");
    let theme = request.cookie("theme").filter(|theme| ["light", "dark"].contains(theme));
    let here = request.head.uri.path_and_query().map_or("", |it| it.as_str());
    let markup = html! {
        (DOCTYPE)
        html lang="en" class=[theme] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                base href=(site.base);
                title { (page.title) " · pinch" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("console.css"));
                script type="module" src=(asset("console.js")) {}
            }
            body.bare[side.is_none()] data-version=(version) {
                @if side.is_some() { a.skip href={ (here) "#main" } { "Skip to the page" } }
                (side.unwrap_or_default())
                div #column {
                    div #link role="status" {}
                    main #main tabindex="-1" data-every=(page.every) { (page.body) }
                }
                dialog #dialog aria-labelledby="form-title" {}
                div #toast role="status" {}
                (patterns())
            }
        }
    };
    markup.into_string()
}

fn response(site: &Site, request: &Request, page: &Page, side: Option<Markup>) -> Response {
    let text = document(site, request, page, side);
    let tag = format!("\"{:.32}\"", Digest::of(text.as_bytes()).to_string());
    // A proxy that compresses makes the tag a weak one.
    let known = request.header(header::IF_NONE_MATCH).map(|it| it.trim_start_matches("W/"));
    let response = match page.status == StatusCode::OK && known == Some(&tag) {
        true => Response::empty(StatusCode::NOT_MODIFIED),
        false => Response::new("text/html; charset=utf-8", text).status(page.status),
    };
    response
        .with(header::ETAG, &tag)
        .with(header::CONTENT_SECURITY_POLICY, POLICY)
        .with(header::X_FRAME_OPTIONS, "DENY")
        .with(header::REFERRER_POLICY, "same-origin")
        .with(HeaderName::from_static("cross-origin-resource-policy"), "same-origin")
}

pub(super) fn respond(visit: &Visit<'_>, page: Page) -> Response {
    response(&visit.site, visit.request, &page, Some(navigation(visit, page.section)))
}

/// For someone who has not signed in.
pub(super) fn respond_bare(site: &Site, request: &Request, page: Page) -> Response {
    response(site, request, &page, None)
}

pub fn problem_page(site: &Site, request: &Request, problem: &Problem) -> Response {
    respond_bare(site, request, Page::of_problem(problem))
}
