//! The visitor's own account: their grants, and their API tokens.

use maud::{Markup, html};
use pinch_http::Result;
use pinch_runtime::args;
use pinch_value::Value;

use crate::console::command::Command;
use crate::console::fields::link;
use crate::console::layout::Page;
use crate::console::ui::{self, Tone};
use crate::console::{Visit, text};
use crate::operations::views::Look;

async fn tokens(visit: &Visit<'_>) -> Result<Markup> {
    if !visit.may("own_token.list") {
        return Ok(ui::needs_grant("have API tokens", "@own_token"));
    }
    let (all, now) = (visit.look_up("own_token.list", args![]).await?, visit.now());
    let rows = html! {
        @for (name, token) in &all {
            tr {
                td { strong { (name) } }
                @for key in ["created", "expires", "last_used"] { td { (text::ago_in(token, key, now)) } }
                td { div.actions { @if visit.may("own_token.revoke") { (ui::action(&link("do/revoke-own-token", [("it", &name.to_string())]), "Revoke")) } } }
            }
        }
    };
    Ok(html! {
        @if !visit.site.has_api {
            div.body { (ui::notice(Tone::Idle, html! { "A token is of use once the HTTP API is on. Add " code { "rest_cherrypy" } " to the master's config." })) }
        }
        @if all.is_empty() { (ui::empty("You have no API tokens", "Make one for a script, or to use the commands from your laptop.")) }
        @else { (ui::table("API tokens", &["Name", "Made", "Expires", "Last used", "."], rows)) }
    })
}

pub(in crate::console) async fn page(visit: &Visit<'_>) -> Result<Page> {
    // It needs no client, since this is where a refusal sends its reader.
    let me = visit.execute(Look("auth.whoami", args![])).await?;
    let list = |key| me.get(key).and_then(Value::as_list).unwrap_or_default();
    let grants = match list("grants") {
        [] => ui::empty(
            "You have no grants",
            html! { "An administrator can list some under " code { "external_auth" } " in the master's config." },
        ),
        all => html! { div.body.chips { @for grant in all { code.chip { (grant) } } } },
    };
    let about = html! {
        "Signed in by the backend " code { (text::field(&me, "eauth")) }
        @if !list("groups").is_empty() { ", in " bdi { (Vec::from_iter(list("groups").iter().map(Value::to_string)).join(", ")) } }
    };
    let new = html! { @if visit.may("own_token.create") { (ui::main_action("do/create-own-token", "Make a token")) } };
    let body = html! {
        (ui::heading(&*visit.principal.user, about, html! {}))
        (ui::card("tokens", "Your API tokens", new, tokens(visit).await?))
        (ui::card("grants", "What you may do", html! {}, grants))
        (Command::runner("auth.whoami"))
    };
    Ok(Page::new("Account", "Your account", body).every(10))
}
