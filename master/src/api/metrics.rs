//! The master's counts, in Prometheus's text format.

use std::fmt::{Display, Write};

use pinch_proto::Outcome;

use super::Api;
use crate::fleet::Meter;
use crate::jobs::Tally;
use crate::limits::METRIC_DEVICES;
use crate::operations::MasterStatus;
use crate::store::sqlite::DATABASE_NAME;
use crate::store::{COMMIT_BUCKETS, KeyState, Phase};

#[derive(Default)]
struct Page(String);

impl Page {
    /// A name that ends in `_total` is a counter's.
    fn head(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.head_of(kind, name, help);
    }

    fn head_of(&mut self, kind: &str, name: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn sample(&mut self, name: &str, label: Option<(&str, &str)>, value: impl Display) {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let label = label.map(|(name, text)| format!("{{{name}=\"{}\"}}", escaped(text)));
        let _ = writeln!(self.0, "{name}{} {value}", label.unwrap_or_default());
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.head(name, help);
        self.sample(name, None, value);
    }

    fn by(
        &mut self,
        name: &str,
        label: &str,
        help: &str,
        rows: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) {
        self.head(name, help);
        for (text, value) in rows {
            self.sample(name, Some((label, &text.to_string())), value);
        }
    }
}

/// It works while the store does not, which is when it is most wanted.
pub(super) async fn page(api: &Api, names_devices: bool) -> String {
    let mut page = Page::default();
    page.by(
        "pinch_build_info",
        "version",
        "The master's version.",
        [(env!("CARGO_PKG_VERSION"), 1)],
    );
    page.one("process_start_time_seconds", "When the master started.", api.started.as_secs());
    fleet(api, &mut page);
    data(api, &mut page, names_devices);
    masters(api, &mut page);
    jobs(api, &mut page);
    reactor(api, &mut page).await;
    store(api, &mut page).await;
    page.by(
        "pinch_http_requests_total",
        "code",
        "Requests to the API, by status.",
        &*api.answered.borrow(),
    );
    page.one("pinch_http_connections", "Open connections to the API.", api.server.connections());
    page.one("pinch_http_event_streams", "Open event streams.", api.feeds.streams());
    page.0
}

fn fleet(api: &Api, page: &mut Page) {
    let (census, directory) = (api.master.fleet.census(), api.master.fleet.directory());
    let keys = |state| directory.keys(state).count();
    let agents = [
        ("online", census.online),
        ("offline", census.offline),
        ("pending", keys(KeyState::Pending)),
        ("rejected", keys(KeyState::Rejected)),
        ("denied", keys(KeyState::Denied)),
    ];
    page.by(
        "pinch_agents",
        "state",
        "Agents: accepted and online or offline, or by their key's state.",
        agents,
    );
    let devices = [
        ("in_sync", census.in_sync),
        ("drifted", census.drifted),
        ("failed", census.failed),
        ("never_run", census.never_run),
    ];
    page.by("pinch_devices", "state", "Accepted devices, by what their state runs say.", devices);
    page.one("pinch_devices_held", "Devices that are on hold.", census.held);
    page.one("pinch_devices_capped", "Devices at their monthly cap of data.", census.capped);
}

fn data(api: &Api, page: &mut Page, names_devices: bool) {
    let (directory, now) =
        (api.master.fleet.directory(), api.master.control.runtime.unix_seconds());
    let (carried, help) = (directory.carried, "Bytes that devices have sent and received.");
    let ways = [("sent", carried.sent), ("received", carried.received)];
    page.by("pinch_link_bytes_total", "direction", help, ways);
    if !names_devices {
        return;
    }
    let mut meters = Vec::from_iter(directory.accepted().map(|(id, it)| (id, it.meter.at(now))));
    meters.sort_by_key(|(_, meter)| std::cmp::Reverse(meter.month.total()));
    meters.truncate(METRIC_DEVICES);
    let mut each = |name, help, bytes: fn(&Meter) -> Option<u64>| {
        page.by(name, "id", help, meters.iter().filter_map(|(id, it)| Some((id, bytes(it)?))));
    };
    each("pinch_device_day_bytes", "A device's bytes today.", |it| Some(it.today.total()));
    each("pinch_device_month_bytes", "A device's bytes this month.", |it| Some(it.month.total()));
    each("pinch_device_cap_bytes", "A device's monthly cap.", |it| it.budget().cap);
}

fn masters(api: &Api, page: &mut Page) {
    let Some(masters) = api.master.control.operations.masters() else { return };
    let all = masters.list();
    page.one("pinch_cluster_term", "Rises with each election of a coordinator.", masters.term());
    let mut each = |name, help, value: fn(&MasterStatus) -> usize| {
        page.by(name, "master", help, all.iter().map(|it| (&it.name, value(it))));
    };
    each("pinch_master_coordinator", "1 for the coordinator.", |it| it.is_coordinator.into());
    each("pinch_master_up", "1 while it is linked to the coordinator.", |it| it.is_linked.into());
    each("pinch_master_draining", "1 while it is drained.", |it| it.is_draining.into());
    each("pinch_master_agents", "Agents that are connected to it.", |it| it.agents);
}

fn jobs(api: &Api, page: &mut Page) {
    let jobs = &api.master.control.jobs;
    let (machine, tally) = (jobs.machine(), jobs.tally());
    let paused = machine.open_jobs().filter(|(_, job)| job.phase == Phase::Paused).count();
    let open = [("running", machine.open_jobs().count() - paused), ("paused", paused)];
    page.by("pinch_jobs_open", "state", "Jobs that have not finished.", open);
    page.by(
        "pinch_jobs_total",
        "outcome",
        "Jobs that have finished.",
        Tally::ENDS.into_iter().zip(tally.jobs),
    );
    let targets = Outcome::ALL.map(Outcome::name).into_iter().zip(tally.targets);
    page.by("pinch_job_targets_total", "outcome", "Targets of jobs that have ended.", targets);
}

async fn reactor(api: &Api, page: &mut Page) {
    let rules = api.master.reactor.standing().await;
    let help = "Events in the log that a rule has not looked at.";
    page.by(
        "pinch_reactor_backlog_events",
        "rule",
        help,
        rules.iter().map(|it| (&it.rule, it.backlog)),
    );
    let help = "How long the oldest event that a rule has not reacted to has waited.";
    page.by(
        "pinch_reactor_lag_seconds",
        "rule",
        help,
        rules.iter().map(|it| (&it.rule, it.lag.as_secs_f64())),
    );
    let help = "A rule's reactions that are listed as failed.";
    page.by(
        "pinch_reactor_failed_reactions",
        "rule",
        help,
        rules.iter().map(|it| (&it.rule, it.counts.failed)),
    );
    let help = "Events that left the log before a rule came to them.";
    page.by(
        "pinch_reactor_dropped_events_total",
        "rule",
        help,
        rules.iter().map(|it| (&it.rule, it.counts.dropped)),
    );
}

async fn store(api: &Api, page: &mut Page) {
    let (control, folder) = (&api.master.control, api.master.config.state_dir());
    let size = move |suffix| {
        folder.join(format!("{DATABASE_NAME}{suffix}")).metadata().map_or(0, |it| it.len())
    };
    let shared = control.blobs.shared();
    let measure =
        move || shared.map_or_else(|| Ok(size("") + size("-wal")), |it| it.database_bytes());
    let database = control.runtime.unblock(measure).await;
    let mut sizes = Vec::from_iter(database.map(|bytes| ("database", bytes)));
    if let Ok((jobs, events)) = control.store.sizes().await {
        sizes.extend([("jobs", jobs), ("events", events)]);
    }
    page.by(
        "pinch_store_bytes",
        "part",
        "The database's files, the job cache with its returns, and the event log.",
        sizes,
    );
    page.one(
        "pinch_store_healthy",
        "1 while the store takes new work.",
        u8::from(control.store.check().is_ok()),
    );
    page.one("pinch_events_total", "Events that have been logged.", control.store.last_event());
    let (name, commits, mut count) =
        ("pinch_store_commit_seconds", control.store.commit_times(), 0);
    page.head_of("histogram", name, "How long the store's commits take.");
    let bounds = COMMIT_BUCKETS.iter().map(f64::to_string).chain(["+Inf".into()]);
    for (bound, within) in bounds.zip(commits.counts) {
        count += within;
        page.sample(&format!("{name}_bucket"), Some(("le", &bound)), count);
    }
    page.sample(&format!("{name}_sum"), None, commits.total.as_secs_f64());
    page.sample(&format!("{name}_count"), None, count);
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_stays_inside_its_quotes() {
        let mut page = super::Page::default();
        page.sample("m", Some(("rule", "a\"} 1\n\\")), 2);
        assert_eq!(page.0, "m{rule=\"a\\\"} 1\\n\\\\\"} 2\n");
    }
}
