//! How fast the console's pages answer for a large fleet, and what a first visit transfers.

use std::collections::BTreeSet;

use pinch_tests::api::Site;
use pinch_tests::{Fleet, json, swarm, wait_until};

use crate::load::size;
use crate::report::{Goal, heading, median, row, seconds};
use crate::scale::{release, wait_all_up};

/// `PINCH_BENCH_AGENTS` makes it smaller, for a try on a debug build.
const AGENTS: u32 = 15_000;

/// A count as pages write it.
fn written(count: u32) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", written(count / 1000), count % 1000),
    }
}

/// The bytes of the sign-in page and the overview, and of every file that either loads at once.
fn first_visit(site: &Site, token: &str) -> usize {
    let (mut bytes, mut seen) = (0, BTreeSet::new());
    let mut wanted = vec![("", "/console/".to_owned()), (token, "/console/".to_owned())];
    while let Some((token, path)) = wanted.pop() {
        let reply = site.get(token, &path);
        assert!(reply.status == 200 || path == "/console/", "{path}");
        let head = reply.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
        bytes += reply.text.len() + head.sum::<usize>();
        let folder = &path[..=path.rfind('/').unwrap()];
        let words: Vec<_> = reply.text.split('"').collect();
        let is_loaded =
            |pair: &&[&str]| pair[1].starts_with("assets/") || pair[0].ends_with("} from ");
        let files = words
            .windows(2)
            .filter(is_loaded)
            .map(|pair| format!("{folder}{}", pair[1].trim_start_matches("./")));
        wanted.extend(files.filter(|file| seen.insert(file.clone())).map(|file| ("", file)));
    }
    assert!(seen.len() >= 6, "only {seen:?} were found");
    bytes
}

pub fn run() {
    heading("The console");
    swarm::raise_file_limit();
    let agents = size("AGENTS", AGENTS);
    let grants = json!({"admin": [".*", "@runner", "@wheel"], "depot": [{"N@site:depot": ["role:operator"]}]});
    let site = Site::start(
        Fleet::plan(),
        json!({}),
        json!({"log_level": "warning", "external_auth": {"sharedsecret": grants}}),
    );
    let fleet = &site.fleet;
    let _swarm = release(fleet, 0..agents);
    wait_all_up(fleet, agents);
    fleet.runner(&["label.set", "*", "site=lobby", "ring=2", "customer=acme"]);
    fleet.runner(&["label.set", "*0", "site=depot"]);
    fleet.pinch(&["*", "state.apply", "test=True", "--out=quiet"]).expect(0, &[]);
    // It waits until every run has been judged.
    fleet.runner(&["fleet.status", "limit=1"]);

    let (admin, limited) = (site.log_in("admin"), site.log_in("depot"));
    let time = |token: &str, path: &str, wanted: &str| {
        1e3 * seconds(|| {
            assert!(site.get(token, path).text.contains(wanted), "{path} lacks {wanted}")
        })
    };
    let report = |what: &str, millis| {
        row(&format!("{agents} agents: {what}"), millis, "ms", Goal::AtMost(300.0))
    };
    let [all, tenth, hundredth] =
        [1, 10, 100].map(|part| format!(">{} device", written(agents.div_ceil(part))));
    for (what, token, path, wanted) in [
        ("the overview", &admin, "/console/", &all),
        ("the overview of a user who has a tenth", &limited, "/console/", &tenth),
        ("a search by id", &admin, "/console/devices?q=*00", &hundredth),
        ("a search by label, sorted", &admin, "/console/devices?q=N@ring:2&sort=-last_run", &all),
    ] {
        report(what, median(9, || time(token, path, wanted)));
    }
    let by_grain = || time(&admin, "/console/devices?q=G@site:site-0", &hundredth);
    report("a search by a grain, when it is first used", by_grain());
    report("by that grain from then on", median(9, by_grain));

    let jid = fleet.submit(&[
        "*",
        "state.apply",
        "--canary",
        "1%",
        "-b",
        "2%",
        "--batch-wait",
        "200ms",
        "--max-failures",
        "5%",
    ]);
    let (path, mut times) = (format!("/console/jobs/{jid}"), Vec::new());
    let is_open = || site.get(&admin, "/console/jobs?kind=open").text.contains(&jid);
    while times.is_empty() || is_open() {
        times.push(time(&admin, &path, &all));
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    times.sort_by(f64::total_cmp);
    report(
        &format!("a rollout while it runs, the median of {}", times.len()),
        times[times.len() / 2],
    );
    report("    the slowest of those", times[times.len() - 1]);
    wait_until("the answers to be grouped", || {
        site.get(&admin, &path).text.contains("Grouped by identical answer")
    });
    assert!(site.get(&admin, &path).text.contains(&format!("{tenth}s</strong>")));
    row(
        "    the size of that page",
        site.get(&admin, &path).text.len() as f64 / 1e3,
        "KB",
        Goal::None,
    );
    row("a first visit", first_visit(&site, &admin) as f64 / 1e3, "KB", Goal::AtMost(200.0));
}
