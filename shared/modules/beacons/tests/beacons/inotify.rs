//! The inotify beacon on real folders. The kernel queues an event before the call that causes it
//! returns, so nothing here waits.

use std::fs;
use std::path::PathBuf;

use pinch_beacons::limits::{READ_EVENTS, WATCHES};
use tempfile::TempDir;

use crate::{Device, event};

struct Watched {
    root: TempDir,
    device: Device,
}

impl Watched {
    /// `@` in the settings stands for a new folder, which holds `old/file`.
    fn new(settings: &str) -> Self {
        let root = TempDir::new().unwrap();
        let settings = settings.replace('@', root.path().to_str().unwrap());
        let mut watched = Self { root, device: Device::new(&format!("inotify: [{settings}]")) };
        watched.touch("old/file");
        assert_eq!(watched.changes(), [""; 0]);
        watched
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    fn touch(&self, name: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), "").unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn changes(&mut self) -> Vec<String> {
        let root = format!("{}/", self.root.path().display());
        let events = self.device.tick().into_iter();
        let describe = |data: pinch_value::Map| match data.str("change").zip(data.str("path")) {
            Some((change, path)) => format!("{change} {}", path.replace(&root, "")),
            None => pinch_value::Value::from(data).to_string(),
        };
        events.map(|event| describe(event.data)).collect()
    }
}

#[test]
fn a_change_has_salts_tag_and_data() {
    let mut watched = Watched::new("files: {@/: }");
    watched.touch("new");
    watched.touch("old/unwatched");
    let root = watched.root.path().display();
    let data = format!("{{path: {root}/new, change: IN_CREATE}}");
    assert_eq!(watched.device.tick(), [event(&format!("salt/beacon/pi/inotify/{root}"), &data)]);
}

#[test]
fn a_quiet_watch_needs_no_timer_and_a_busy_one_no_descriptor() {
    let mut watched = Watched::new("files: {@: }");
    let waits = |device: &Device| {
        (device.beacons.fds().len(), device.beacons.next_wake(device.now).is_some())
    };
    assert_eq!(waits(&watched.device), (1, false));
    watched.touch("new");
    watched.changes();
    assert_eq!(waits(&watched.device), (0, true));
    watched.changes();
    assert_eq!(waits(&watched.device), (1, false));
}

#[test]
fn a_file_is_still_watched_after_it_appears_is_replaced_or_is_rotated() {
    let mut watched = Watched::new("files: {@/conf: {mask: [close_write]}}");
    watched.touch("conf");
    watched.changes();
    for (from, to) in [("old/file", "conf"), ("conf", "conf.1")] {
        watched.rename(from, to);
        watched.touch("conf");
        assert_eq!(watched.changes(), ["IN_IGNORED conf"]);
        watched.touch("conf");
        watched.touch("conf.1");
        assert_eq!(watched.changes(), ["IN_CLOSE_WRITE conf"]);
    }
}

#[test]
fn new_and_renamed_folders_are_followed_with_nothing_lost() {
    let mut watched = Watched::new("files: {@: {mask: create, recurse: true, auto_add: true}}");
    watched.touch("a/b/early");
    let wanted = ["IN_CREATE|IN_ISDIR a", "IN_CREATE|IN_ISDIR a/b", "IN_CREATE a/b/early"];
    assert_eq!(watched.changes(), wanted);
    watched.rename("a", "c");
    watched.changes();
    watched.touch("c/b/late");
    watched.touch("old/late");
    assert_eq!(watched.changes(), ["IN_CREATE c/b/late", "IN_CREATE old/late"]);
}

#[test]
fn excluded_and_repeated_changes_are_left_out() {
    let exclude = r"[@/old, '*.swp', '\d$': {regex: true}]";
    let mut watched = Watched::new(&format!(
        "files: {{@: {{mask: [close_write], recurse: true, exclude: {exclude}}}}}, coalesce: true"
    ));
    for name in ["a", "old/a", "a.swp", "a1", "a"] {
        watched.touch(name);
    }
    assert_eq!(watched.changes(), ["IN_CLOSE_WRITE a"]);
}

#[test]
fn what_a_state_run_changes_is_never_reported() {
    let mut watched = Watched::new("files: {@: }, disable_during_state_run: true, interval: 60");
    watched.device.beacons.set_state_run(true);
    watched.touch("during");
    watched.device.beacons.set_state_run(false);
    assert_eq!(watched.changes(), [""; 0]);
    watched.touch("after");
    assert_eq!(watched.changes(), ["IN_CREATE after"]);
}

#[test]
fn a_flood_is_reported_as_drops_and_the_watch_goes_on() {
    let mut watched = Watched::new("files: {@: {mask: [open, close_nowrite, create]}}");
    watched.touch("busy");
    for _ in 0..READ_EVENTS {
        fs::File::open(watched.path("busy")).unwrap();
    }
    assert!(watched.changes().last().unwrap().starts_with("{'dropped': "));
    for _ in 0..3 {
        watched.changes();
    }
    watched.touch("after");
    assert_eq!(watched.changes()[0], "IN_CREATE after");
}

#[test]
fn too_many_folders_are_an_error() {
    let mut watched = Watched::new("files: {@/tree: {recurse: true}}");
    for number in 0..WATCHES {
        fs::create_dir_all(watched.path(&format!("tree/{number}"))).unwrap();
    }
    // The system's own limit on watches may be the lower one.
    let error = &watched.changes()[0];
    assert!(
        error.contains("more than 8192 folders") || error.contains("max_user_watches"),
        "{error}"
    );
}
