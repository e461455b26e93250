//! Letting devices in: keys that wait, tokens, and the line for a new device.

use std::net::IpAddr;

use maud::{Markup, html};
use pinch_http::Result;
use pinch_runtime::args;
use pinch_value::Value;

use crate::console::Visit;
use crate::console::command::{Command, quoted};
use crate::console::fields::link;
use crate::console::layout::Page;
use crate::console::text::{self, field};
use crate::console::ui::{self, Tone};
use crate::operations::views::ListKeys;
use crate::store::KeyState;

const PAGE: usize = 25;

/// Where devices are likely to find this master, as `pinch-key --create-token` has it.
pub(in crate::console) fn address(visit: &Visit<'_>) -> String {
    let config = &visit.console.config;
    let host = match config.interface().parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => pinch_config::Machine::current().host_name,
        Ok(IpAddr::V6(ip)) => format!("[{ip}]"),
        _ => config.interface().into(),
    };
    format!("{host}:{}", config.ret_port())
}

pub(in crate::console) fn join_line(
    visit: &Visit<'_>,
    finger: &str,
    token: Option<&str>,
) -> String {
    let token = token.map(|token| format!(" --token {token}")).unwrap_or_default();
    format!("pinch-agent --join {} --finger {finger}{token}", quoted(&address(visit)))
}

/// `None` if there is no key in that state. Each action is its runner, its form and its words.
async fn keys(
    visit: &Visit<'_>,
    state: KeyState,
    actions: &[(&str, &str, &str)],
) -> Result<Option<(usize, Markup)>> {
    let keys = visit.execute(ListKeys(state)).await?;
    let skipped = visit
        .fields
        .parsed(state.name())
        .unwrap_or(0)
        .min(keys.len().saturating_sub(1) / PAGE * PAGE);
    let list = html! {
        div.rows {
            @for key in keys.iter().skip(skipped).take(PAGE) {
                @let id = key.id.as_str();
                div.item id={ (state.name()) "-" (pinch_http::formats::escaped(id)) } {
                    div { p { strong { (id) } } p.about { code { (key.key.fingerprint()) } } }
                    div.actions {
                        @for (_, path, words) in actions.iter().filter(|(runner, ..)| visit.may(runner)) {
                            a.button href=(link(path, [("it", id)])) data-dialog { (words) span.unseen { " " (id) } }
                        }
                    }
                }
            }
        }
        (ui::pager(skipped, PAGE, keys.len(), |skip| visit.fields.with(state.name(), skip).link("enrolment")))
    };
    Ok((!keys.is_empty()).then_some((keys.len(), list)))
}

async fn tokens(visit: &Visit<'_>) -> Result<Markup> {
    if !visit.may("token.list") {
        return Ok(ui::needs_grant("see enrolment tokens", "@token"));
    }
    let all = visit.look_up("token.list", args![]).await?;
    if all.is_empty() {
        return Ok(ui::empty(
            "No tokens",
            "A device that joins with a token is accepted at once. Enrol devices makes one.",
        ));
    }
    let skipped = visit.fields.parsed("tokens").unwrap_or(0).min(all.len());
    let rows = html! {
        @for (name, token) in all.iter().rev().skip(skipped).take(PAGE) {
            tr {
                td { code { (name) } }
                td { @if token.get("expired").is_some_and(Value::truthy) { (ui::badge(Tone::Idle, "Expired")) } @else { (text::ago_in(token, "expires", visit.now())) } }
                td.figure { (text::number(text::whole(token, "uses"))) }
                td { code { (field(token, "ids")) } }
                td { span.chips { @for (name, value) in token.get("labels").and_then(Value::as_map).into_iter().flatten() { span.chip { (name) ":" (value) } } } }
                td { div.actions { @if visit.may("token.delete") { (ui::action(&link("do/delete-token", [("it", &name.to_string())]), "Delete")) } } }
            }
        }
    };
    Ok(html! {
        (ui::table("Tokens", &["Token", "Expires", "#Uses left", "For ids", "Labels", "."], rows))
        (ui::pager(skipped, PAGE, all.len(), |skip| visit.fields.with("tokens", skip).link("enrolment")))
    })
}

pub(in crate::console) async fn page(visit: &Visit<'_>) -> Result<Page> {
    let pending = keys(
        visit,
        KeyState::Pending,
        &[("key.reject", "do/reject", "Reject"), ("key.accept", "do/accept", "Accept")],
    )
    .await?;
    let denied =
        keys(visit, KeyState::Denied, &[("key.delete_dict", "do/forget-denied", "Delete")]).await?;
    let rejected =
        keys(visit, KeyState::Rejected, &[("key.delete_dict", "do/forget-rejected", "Delete")])
            .await?;
    let own = visit.look("key.finger", args!["master.pub"]).await?;
    let finger = own.get("local").map(|keys| field(keys, "master.pub")).unwrap_or_default();
    let count = pending.as_ref().map_or(0, |(count, _)| *count);
    let all = html! { @if count > 1 && visit.may("key.accept") { (ui::action("do/accept?it=*", &format!("Accept all {}", text::number(count)))) } };
    let none = || {
        ui::empty(
            "No device is waiting",
            "One that joins without a token shows here within seconds.",
        )
    };
    let joining = html! {
        div.body {
            p.about { "Install the agent, run this as root, and restart the agent. It then waits above until you accept it." }
            (ui::copyable("On the new device", &join_line(visit, &finger, None)))
        }
    };
    let actions = html! { @if visit.may("token.create") { (ui::main_action("do/create-token", "Enrol devices")) } };
    let body = html! {
        (ui::heading("Enrolment", "A device gets jobs and pillar only once its key is accepted.", actions))
        (ui::card("pending", "Waiting to be accepted", all, pending.map_or_else(none, |(_, list)| list)))
        @if let Some((_, list)) = denied {
            (ui::card("denied", "Denied", html! { span.about { "Another key has the id. It may be a reinstalled device." } }, list))
        }
        (ui::card("joining", "Join without a token", html! {}, joining))
        (ui::card("tokens", "Tokens", html! {}, tokens(visit).await?))
        @if let Some((_, list)) = rejected { (ui::card("rejected", "Rejected and retired", html! {}, list)) }
        (Command::new("pinch-key").flag("-F", None))
    };
    Ok(Page::new("Enrolment", "Enrolment", body))
}
