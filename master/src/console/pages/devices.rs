//! The list of devices. All that shapes it is in its address.

use maud::{Markup, html};
use pinch_http::{Problem, Response, Result, header};
use pinch_output::layout::{Layout, Table};
use pinch_runtime::args;
use pinch_value::{Map, Value, traverse};

use super::columns::{Column, ID, OTHERS};
use crate::console::choice::{self, Choice};
use crate::console::layout::Page;
use crate::console::ui::{self, Input};
use crate::console::{Fields, Visit, text};
use crate::operations::views::Device;

const PAGE: usize = 50;
const GRAINS: usize = 10;

/// Filters that have a list to pick from. The others come by links, and are shown as chips.
const PICKED: [&str; 2] = ["state", "online"];

struct Listing<'a> {
    columns: Vec<&'static Column>,
    grains: Vec<&'a str>,
    sort: &'static Column,
    is_reversed: bool,
}

impl<'a> Listing<'a> {
    fn of(fields: &'a Fields) -> Self {
        let is_chosen = |it: &&Column| match fields.has("column") {
            true => fields.all("column").any(|name| name == it.name),
            false => it.is_usual,
        };
        let sort = fields.text("sort");
        let grains = fields.text("grains").split([',', ' ']).filter(|name| !name.is_empty());
        Self {
            columns: [&ID].into_iter().chain(OTHERS.iter().filter(is_chosen)).collect(),
            grains: grains.take(GRAINS).collect(),
            sort: OTHERS.iter().find(|it| it.name == sort.trim_start_matches('-')).unwrap_or(&ID),
            is_reversed: sort.starts_with('-'),
        }
    }

    async fn devices(&self, visit: &Visit<'_>) -> Result<Vec<Device>> {
        let (mut devices, order) =
            (Choice::of(&visit.fields).devices(visit).await?, self.sort.order);
        devices.sort_by(
            |one, other| if self.is_reversed { order(other, one) } else { order(one, other) },
        );
        Ok(devices)
    }

    /// By id.
    async fn grains_of(&self, visit: &Visit<'_>, devices: &[Device]) -> Result<Map> {
        if self.grains.is_empty() || devices.is_empty() {
            return Ok(Map::new());
        }
        let ids: Value = devices.iter().map(|device| device.id.as_str()).collect();
        let tops = self.grains.iter().flat_map(|name| name.split(':').next());
        let keys = Vec::from_iter(tops.chain(self.grains.iter().copied()));
        let all = visit.look_up("cache.grains", args![ids, "list", keys]).await?;
        let chosen = |its: &Map| -> Map {
            let find = |name| its.get(name).or_else(|| traverse(its, name, ":"));
            self.grains.iter().filter_map(|name| Some((*name, find(name)?.clone()))).collect()
        };
        Ok(all.into_iter().filter_map(|(id, its)| Some((id, chosen(its.as_map()?)))).collect())
    }

    fn head(&self, fields: &Fields) -> Markup {
        html! {
            @for column in &self.columns {
                @let is_sorted = column.name == self.sort.name;
                @let next = format!("{}{}", if is_sorted && !self.is_reversed { "-" } else { "" }, column.name);
                th scope="col" aria-sort=[is_sorted.then_some(if self.is_reversed { "descending" } else { "ascending" })] {
                    a href=(fields.without(&["skip"]).with("sort", next).link("devices")) {
                        (column.title)
                        @if is_sorted { (ui::icon(if self.is_reversed { "M4 6l4 4 4-4" } else { "M4 10l4-4 4 4" })) }
                    }
                }
            }
            @for grain in &self.grains { th scope="col" { (grain) } }
        }
    }
}

pub(super) fn none_yet(visit: &Visit<'_>) -> Markup {
    match visit.principal.is_limited() {
        true => ui::empty(
            "No device is within your grants",
            "Ask an administrator to label some for you.",
        ),
        false => ui::empty(
            "No devices yet",
            html! {
                a href="enrolment" { "Enrolment" } " has the line to run on your first one, and any that wait to be accepted."
            },
        ),
    }
}

fn search(fields: &Fields, listing: &Listing<'_>) -> Markup {
    let choice = Choice::of(fields);
    let states = [
        ("", "Any"),
        ("in_sync", "In sync"),
        ("drifted", "Drifted"),
        ("failed", "Failed"),
        ("never_run", "Never run"),
    ];
    let (value, example) = (
        fields.given("tgt").unwrap_or(fields.text("q")),
        "kiosk, pi-1*, G@os:Debian and N@site:dock",
    );
    // A link's exact target stays exact when it is edited.
    let name = if fields.has("tgt") { "tgt" } else { "q" };
    let chips = choice.in_words().into_iter().filter(|(_, names)| !PICKED.contains(&names[0]));
    html! {
        form.filters #search action="devices" role="search" data-preview {
            div.wide { (Input { name, label: "Search", value, example, form: "search", ..Input::default() }) }
            (choice::kinds(fields.text("tgt_type")))
            (ui::select("state", "State", fields.text("state"), &states))
            (ui::select("online", "Link", fields.text("online"), &[("", "Any"), ("true", "Online"), ("false", "Offline")]))
            details.menu #columns {
                summary.button { "Columns" }
                div {
                    input type="hidden" name="column" value="id";
                    @for column in OTHERS {
                        (ui::checkbox("column", column.name, column.title, listing.columns.iter().any(|it| it.name == column.name)))
                    }
                    (Input { name: "grains", label: "Grains", value: fields.text("grains"), example: "os, osrelease", form: "search", ..Input::default() })
                }
            }
            (choice.filters().without(&PICKED).and("sort", fields.text("sort")).hidden())
            button.unseen tabindex="-1" { "Search" }
        }
        div.chips #chips {
            @for (words, names) in chips {
                a.chip href=(fields.without(names).without(&["skip"]).link("devices")) aria-label={ "Remove the filter: " (words) } {
                    (words) (ui::icon("M5 5l6 6m0-6l-6 6"))
                }
            }
        }
    }
}

/// What can be done to all of these.
fn actions(visit: &Visit<'_>, these: &Fields) -> Markup {
    let all = [
        ("fleet.hold", "do/hold", "Put on hold"),
        ("fleet.unhold", "do/unhold", "End holds"),
        ("label.set", "do/label", "Set labels"),
        ("label.remove", "do/unlabel", "Remove labels"),
        ("budget.set", "do/budget", "Limit data use"),
    ];
    let allowed = Vec::from_iter(all.into_iter().filter(|(runner, ..)| visit.may(runner)));
    html! {
        a.button href=(visit.fields.without(&["skip"]).link("devices.csv")) download { "CSV" }
        @if !allowed.is_empty() {
            details.menu #all {
                summary.button { "Change all" }
                div { @for (_, path, words) in allowed { a href=(these.link(path)) data-dialog { (words) } } }
            }
        }
        @if visit.clients.local { a.button.primary href=(these.link("run")) { "Run on these" } }
    }
}

fn in_a_line(grain: &Value) -> String {
    match grain {
        Value::Null => String::new(),
        Value::List(items) => Vec::from_iter(items.iter().map(Value::to_string)).join(", "),
        other => other.to_string(),
    }
}

/// For a search that finds nothing: the other readings of it that find something.
async fn no_match(visit: &Visit<'_>, choice: &Choice) -> Markup {
    let mut offers = Vec::new();
    for (reading, text, kind) in choice.other_readings() {
        let fields = visit.fields.without(&["skip"]).with("q", text).with("tgt_type", kind);
        let count = Choice::of(&fields).devices(visit).await.map_or(0, |found| found.len());
        offers.extend((count > 0).then(|| (reading, count, fields.link("devices"))));
    }
    let next = html! {
        @for (reading, count, link) in offers {
            a href=(link) { (reading) " it finds " (text::devices(count)) } ". "
        }
        "Change the search or how it is read, or " a href="devices" { "show all devices" } "."
    };
    ui::empty("No device matches", next)
}

async fn results(visit: &Visit<'_>, listing: &Listing<'_>) -> Result<Markup> {
    let (fields, choice, now) = (&visit.fields, Choice::of(&visit.fields), visit.now());
    let devices = listing.devices(visit).await?;
    if devices.is_empty() && choice.target().is_none() && !choice.is_filtered() {
        return Ok(none_yet(visit));
    } else if devices.is_empty() {
        return Ok(no_match(visit, &choice).await);
    }
    let skipped = fields.skipped(PAGE, devices.len());
    let shown = &devices[skipped..devices.len().min(skipped + PAGE)];
    let grains = listing.grains_of(visit, shown).await?;
    let rows = html! {
        @for device in shown {
            tr {
                @for column in &listing.columns { td { ((column.cell)(device, now)) } }
                @for name in &listing.grains {
                    @let grain = grains.get(device.id.as_str()).and_then(|all| all.get(name)).map(in_a_line).unwrap_or_default();
                    td { span.prose { (text::or_none(&text::cut(grain, 200))) } }
                }
            }
        }
    };
    Ok(html! {
        header { h2 aria-live="polite" { (text::devices(devices.len())) } div.actions { (actions(visit, &choice.exact())) } }
        (ui::table_under("Devices", listing.head(fields), rows))
        (ui::pager(skipped, PAGE, devices.len(), |skip| fields.with("skip", skip).link("devices")))
    })
}

pub(in crate::console) async fn page(visit: &Visit<'_>) -> Result<Page> {
    let listing = Listing::of(&visit.fields);
    let results = results(visit, &listing).await.unwrap_or_else(|problem| {
        html! { div.body { (ui::fault(&problem)) p.about { "Change the search, or " a href="devices" { "show all devices" } "." } } }
    });
    let body = html! {
        (ui::heading("Devices", "Search by part of an id, or by any target that pinch takes.", html! {}))
        (search(&visit.fields, &listing))
        section.card #devices { (results) }
        @if let Some(command) = Choice::of(&visit.fields).status_command() { (command) }
    };
    // A target by pillar may have every device's rendered again.
    let by_pillar = Choice::of(&visit.fields).target().is_some_and(|target| {
        target.kind.starts_with("pillar")
            || ["I@", "J@"].iter().any(|it| target.expression.to_string().contains(it))
    });
    Ok(Page::new("Devices", "Devices", body).every(if by_pillar { 30 } else { 2 }))
}

/// Every match, with the columns that are chosen.
pub(in crate::console) async fn csv(visit: &Visit<'_>) -> Result<Response> {
    let listing = Listing::of(&visit.fields);
    let devices = listing.devices(visit).await?;
    let (mut grains, columns) = (listing.grains_of(visit, &devices).await?, listing.columns);
    let write = move || {
        // Excel reads a file as UTF-8 only if it has a byte order mark.
        let mut text = Vec::from("\u{feff}");
        let (mut table, options) = (Table::csv(), Default::default());
        for device in &devices {
            let mut row: Map =
                columns.iter().map(|column| (column.name, (column.value)(device))).collect();
            row.extend(
                grains.get_mut(device.id.as_str()).map(|its| ("grains", std::mem::take(its))),
            );
            table.take(&mut text, &options, None, vec![row].into(), false)?;
        }
        table.finish(&mut text, &options).map(|()| text)
    };
    let text = visit.console.runtime.unblock(write).await.map_err(Problem::bad_request)?;
    let response = Response::new("text/csv; charset=utf-8", text);
    Ok(response.with(header::CONTENT_DISPOSITION, "attachment; filename=\"devices.csv\""))
}
