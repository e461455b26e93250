//! What stands in the place of any page for someone who has no session.

use maud::html;
use pinch_http::{Problem, Request, Response, StatusCode};

use crate::access::ADMINISTRATOR;
use crate::console::fields::link;
use crate::console::layout::{self, Page};
use crate::console::{Fields, Site, ui};

pub struct SignIn<'a> {
    /// Those that take a password.
    pub backends: &'a [&'static str],
    /// Whether there is an OpenID Connect provider.
    pub has_provider: bool,
    /// The path of the page that is wanted.
    pub next: &'a str,
    /// What was posted, and why that was refused.
    pub refused: Option<(&'a Fields, &'a Problem)>,
}

fn name_of(backend: &str) -> &'static str {
    match backend {
        "pam" => "System account",
        "sharedsecret" => "Shared secret",
        _ => "Password file",
    }
}

impl SignIn<'_> {
    pub fn respond(&self, site: &Site, request: &Request) -> Response {
        let Self { backends, has_provider, next, refused } = *self;
        // An administrator is known by their password.
        let kinds = Vec::from_iter(
            backends.iter().filter(|it| **it != ADMINISTRATOR).map(|it| (*it, name_of(it))),
        );
        let given = |name| refused.map_or("", |(fields, _)| fields.text(name));
        let body = html! {
            form.card.sheet #sign-in method="post" action="sign-in" data-fresh[refused.is_none()] {
                (layout::logo())
                h1 { "Sign in" }
                @if has_provider {
                    a.button.primary[backends.is_empty()] href=(link("../oidc/login", [("next", next)])) { "Use single sign-on" }
                }
                @if !backends.is_empty() {
                    div.field {
                        label for="username" { "Name" }
                        input #username name="username" value=(given("username")) autocomplete="username"
                            autocapitalize="off" spellcheck="false" required autofocus;
                    }
                    div.field {
                        label for="password" { "Password" }
                        input #password name="password" type="password" autocomplete="current-password" required;
                    }
                    @if kinds.len() > 1 { (ui::select("eauth", "Kind of account", given("eauth"), &kinds)) }
                    input type="hidden" name="next" value=(next);
                    @if let Some((_, problem)) = refused { (ui::fault(problem)) }
                    button.primary { "Sign in" }
                }
                p.about {
                    "No account, or no password? On the master, " code { "pinch-run console.setup" }
                    " makes an administrator."
                }
            }
        };
        let status = refused.map_or(StatusCode::UNAUTHORIZED, |(_, problem)| problem.status);
        layout::respond_bare(site, request, Page::new("", "Sign in", body).status(status).every(0))
    }
}
