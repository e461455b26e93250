//! The ways to a master that the config lists, and which of them worked last.

use std::cell::Cell;
use std::fmt::{self, Display, Formatter};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use pinch_config::{Config, key};
use pinch_os::durable;
use pinch_proto::limits::LONGEST_HEARTBEAT;
use pinch_tunnel::{Address, Proxy, Scheme};

use crate::limits::{QUICKENED_HEARTBEATS, SAME_SILENCE, SHORTEST_HEARTBEAT};

/// In `state_dir`.
const FILE_NAME: &str = "last-route";
const FIRST_LINE: &str = "pinch-route 1";

/// What makes the connection, on which the address's own layers then go.
pub enum Via {
    Direct,
    Proxy(Proxy),
    /// A program and its arguments.
    Command(Vec<String>),
}

pub struct Route {
    /// For logs. It holds no password.
    label: String,
    /// A route that cannot be used fails at each try, and the others go on.
    pub way: Result<(Address, Via), String>,
    pub pace: Pace,
    /// A checksum of the fault that was logged last.
    pub logged: Cell<u32>,
}

impl Display for Route {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.label)
    }
}

impl Route {
    fn new(config: &Config, entry: &str, via: Result<Via, String>) -> Self {
        let master = entry.split(' ').next().unwrap_or_default();
        let address = Address::parse(master, config.master_port());
        // A faulty entry may hold a password, so its label leaves out everything up to an `@`.
        let after_login = entry.rsplit('@').next().and_then(|rest| rest.split(' ').next());
        let shown = if address.is_ok() && via.is_ok() { Some(master) } else { after_login };
        let mut label = shown.unwrap_or_default().to_owned();
        match &via {
            Ok(Via::Proxy(proxy)) => label += &format!(" via proxy {}", proxy.host),
            Ok(Via::Command(_)) => label += " via command",
            _ => {}
        }
        let way = match address {
            Ok(Address { scheme: Scheme::Wss, .. }) if !cfg!(feature = "wss") => {
                Err("this agent is built without the wss feature".into())
            }
            Ok(address) => via.map(|via| (address, via)),
            Err(reason) => Err(reason.into()),
        };
        let is_plain = matches!(way, Ok((Address { scheme: Scheme::Plain, .. }, Via::Direct)));
        let mut quiet = config.heartbeat_interval().min(LONGEST_HEARTBEAT);
        if !is_plain {
            quiet = quiet.min(config.tunnel_heartbeat_interval());
        }
        let pace = Pace { quiet, learns: !is_plain, ..Pace::default() };
        Self { label, way, pace, logged: Cell::new(0) }
    }

    pub fn is_wss(&self) -> bool {
        matches!(self.way, Ok((Address { scheme: Scheme::Wss, .. }, _)))
    }
}

fn proxy(config: &Config) -> Option<Result<Via, String>> {
    let url = Some(config.master_proxy().trim()).filter(|url| !url.is_empty())?;
    Some(Proxy::parse(url).map(Via::Proxy).map_err(|reason| format!("master_proxy: {reason}")))
}

/// A string is a line for the shell, and a list is a program and its arguments.
fn command(config: &Config) -> Option<Result<Via, String>> {
    config.master_command().next()?;
    let shell = config.get(key::master_command).as_str().map_or(&[][..], |_| &["/bin/sh", "-c"]);
    let words = shell.iter().copied().chain(config.master_command());
    Some(Ok(Via::Command(words.map(Into::into).collect())))
}

/// An entry of `master` is an address, and then perhaps the way to it.
fn configured(config: &Config) -> Vec<Route> {
    let mut routes = Vec::new();
    for entry in config.master().map(str::trim) {
        let way = entry.split_once(' ').map_or("", |(_, way)| way);
        let unset = |key| Some(Err(format!("{key} is not set")));
        let vias = match way.trim() {
            "" => match [proxy(config), command(config)] {
                [None, None] => [Some(Ok(Via::Direct)), None],
                those_set => those_set,
            },
            "direct" => [Some(Ok(Via::Direct)), None],
            "via proxy" => [proxy(config).or_else(|| unset("master_proxy")), None],
            "via command" => [command(config).or_else(|| unset("master_command")), None],
            _ => [
                Some(Err("only `direct`, `via proxy` or `via command` may follow it".into())),
                None,
            ],
        };
        for via in vias.into_iter().flatten() {
            routes.push(Route::new(config, entry, via));
        }
    }
    routes.shrink_to_fit();
    routes
}

/// Refuses a config that leaves no way to a master. `knows_master` is whether a key is pinned.
pub fn check(config: &Config, knows_master: bool) -> Result<(), String> {
    if let Some(Err(reason)) = proxy(config) {
        return Err(reason);
    } else if config.is_masterless() {
        return Ok(());
    }
    let routes = configured(config);
    let mut fault = Err("master is empty: name the master to connect to".into());
    for route in routes.iter().rev() {
        fault = match &route.way {
            Ok(_) if route.is_wss() && !knows_master => Err(format!("master: {route}: {UNPINNED}")),
            Ok(_) => return Ok(()),
            Err(reason) => Err(format!("master: {route}: {reason}")),
        };
    }
    fault
}

pub const UNPINNED: &str = "wss checks no certificate, so it needs master_finger, which \
    `pinch-key -f master.pub` prints on the master";

pub struct Routes {
    all: Vec<Route>,
    first: Cell<usize>,
    /// Where the one that worked is kept, if there is a choice.
    path: Option<PathBuf>,
}

impl Routes {
    pub fn load(config: &Config) -> Self {
        let mut routes = Self { all: configured(config), first: Cell::new(0), path: None };
        if config.random_master() {
            // Each start draws again, or a fleet would stay on the master that outlasted the others.
            let seed = u64::from_le_bytes(pinch_link::random());
            fastrand::Rng::with_seed(seed).shuffle(&mut routes.all);
        } else if routes.all.len() > 1 {
            let path = config.state_dir().join(FILE_NAME);
            let saved = fs::read(&path).unwrap_or_default();
            let first = routes.all.iter().position(|it| routes.record(it).as_bytes() == saved);
            (routes.first, routes.path) = (first.unwrap_or(0).into(), Some(path));
        }
        routes
    }

    /// The saved file's text. It has a checksum of the whole list, so that a changed list is tried
    /// from its top.
    fn record(&self, route: &Route) -> String {
        let list: String = self.all.iter().map(|route| route.label.as_str()).collect();
        format!("{FIRST_LINE}\n{}\n{route}\n", crc32fast::hash(list.as_bytes()))
    }

    /// The one that worked last, and then the others as they are listed.
    pub fn in_order(&self) -> impl Iterator<Item = &Route> {
        let (before, from) = self.all.split_at(self.first.get());
        from.iter().take(1).chain(before).chain(from.iter().skip(1))
    }

    pub fn has_worked(&self, route: &Route) {
        let at = self.all.iter().position(|it| std::ptr::eq(it, route)).unwrap_or(0);
        if self.first.replace(at) != at
            && let Some(path) = &self.path
            && let Err(error) = durable::write(path, self.record(route).as_bytes(), 0o600)
        {
            log::warn!("degraded: cannot write {}: {error}", path.display());
        }
    }
}

/// How long a route's link may be quiet before a heartbeat.
///
/// A tunnel that is closed twice running after the same silence has a proxy that drops idle
/// connections sooner than the config expects. Heartbeats then come at half that time.
#[derive(Default)]
pub struct Pace {
    quiet: Duration,
    learns: bool,
    /// The silence after which the link was last closed.
    silence: Cell<Duration>,
    /// Quicker heartbeats end by themselves, since the cause may have been chance.
    quick_until: Cell<Duration>,
}

impl Pace {
    pub fn quiet(&self, now: Duration) -> Duration {
        let learnt = if now < self.quick_until.get() { self.silence.get() / 2 } else { self.quiet };
        learnt.min(self.quiet).max(SHORTEST_HEARTBEAT)
    }

    /// The other end has closed the link, having said nothing for `silence`. Returns whether
    /// heartbeats are quicker from now on.
    pub fn closed(&self, silence: Duration, now: Duration) -> bool {
        let is_idle = self.learns && silence / 2 >= SHORTEST_HEARTBEAT;
        if !is_idle || now < self.quick_until.get() {
            return false;
        }
        let is_again = self.silence.replace(silence).abs_diff(silence) <= SAME_SILENCE;
        if is_again {
            self.quick_until.set(now + silence / 2 * QUICKENED_HEARTBEATS);
        }
        is_again
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::{Map, Value, map};

    use super::*;

    fn config(masters: &[&str], more: Map) -> Config {
        let mut settings = map! { "master" => masters.to_vec(), "master_port" => 4506 };
        settings.extend(more);
        settings.into()
    }

    fn labels(routes: &Routes) -> Vec<String> {
        routes.in_order().map(ToString::to_string).collect()
    }

    #[test]
    fn an_entry_takes_every_way_that_is_set_unless_it_names_one() {
        let ways = map! { "master_proxy" => "me:secret@p:8", "master_command" => "nc secret" };
        let masters = ["a", "b direct", "ws://c via command", "wss://me:secret@d direct"];
        let expected = ["a via proxy p:8", "a via command", "b", "ws://c via command", "d"];
        assert_eq!(labels(&Routes::load(&config(&masters, ways))), expected);
    }

    #[test]
    fn a_config_is_refused_only_if_it_leaves_no_way() {
        let refusal = |masters: &[&str], more| check(&config(masters, more), false).err();
        assert_eq!(refusal(&["tcp://old", "wss://hub", "hub"], map! {}), None);
        assert_eq!(refusal(&[], map! { "file_client" => "local" }), None);
        for (masters, more, cause) in [
            (&[][..], map! {}, "master is empty"),
            (&["hub via proxy"], map! {}, "master: hub: master_proxy is not set"),
            (&["http://me:secret x@hub"], map! {}, "master: hub: a URL must"),
            (&["hub by pigeon"], map! {}, "only `direct`"),
            (&["hub direct"], map! { "master_proxy" => "ftp://me:secret@p" }, "master_proxy: it"),
        ] {
            let refusal = refusal(masters, more).unwrap();
            assert!(refusal.contains(cause) && !refusal.contains("secret"), "{refusal}");
        }
        assert!(refusal(&["wss://hub"], map! {}).is_some());
    }

    #[test]
    fn the_route_that_worked_comes_first_until_the_list_changes() {
        let folder = tempfile::tempdir().unwrap();
        let state = || map! { "state_dir" => Value::from(folder.path()) };
        let load = |masters: &[&str]| Routes::load(&config(masters, state()));
        let routes = load(&["a", "b", "c", "d"]);
        routes.has_worked(&routes.all[0]);
        assert!(!folder.path().join(FILE_NAME).exists());
        routes.has_worked(&routes.all[2]);
        assert_eq!(labels(&routes), ["c", "a", "b", "d"]);
        assert_eq!(labels(&load(&["a", "b", "c", "d"])), ["c", "a", "b", "d"]);
        assert_eq!(labels(&load(&["e", "c"])), ["e", "c"]);
    }

    #[test]
    fn heartbeats_quicken_for_a_while_after_two_drops_at_one_silence() {
        let at = Duration::from_secs;
        let pace = Pace { quiet: at(25), learns: true, ..Pace::default() };
        assert!(!pace.closed(at(17), at(100)) && !pace.closed(at(10), at(200)));
        assert!(!pace.closed(at(0), at(201)) && pace.quiet(at(202)) == at(25));
        assert!(pace.closed(at(10), at(300)));
        assert!(!pace.closed(at(3), at(400)), "a restart of the master changes nothing");
        assert_eq!([pace.quiet(at(5299)), pace.quiet(at(5300))], [at(5), at(25)]);
        assert!(pace.closed(at(10), at(5310)));
    }
}
