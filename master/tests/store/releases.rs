//! The contract for releases.

use pinch_master::store::KeyState::Accepted;
use pinch_master::store::ReleaseChange::{self, Defaults, Device};
use pinch_master::store::{Backend, DefaultRelease, Pin, Release, Write};
use pinch_proto::Jid;
use pinch_roots::Digest;

use crate::contract::put_key;
use crate::{commit, id};

/// A release that is a default, that a device is on, and that a job of that device has.
pub fn in_use(name: &str, device: &str) -> Vec<ReleaseChange> {
    let tree = Digest::of(name.as_bytes());
    let release = Release { tree, created: 7, user: "ann".into(), comment: "first".into() };
    let default = |label: &str| DefaultRelease { label: label.into(), release: name.into() };
    let pin = Pin { tree, joins: Some(name.into()), lost: Some(9) };
    vec![
        ReleaseChange::Release(name.into(), Some(release)),
        Defaults(vec![default("ring:b"), default(""), default("ring:a")]),
        Device(id(device), Some(name.into())),
        ReleaseChange::Pin(id(device), Jid(5), Some(pin)),
    ]
}

pub fn releases_are_read_back_and_a_devices_goes_with_its_key(backend: &dyn Backend) {
    let changes = in_use("v1", "pi");
    let stored = || backend.reads().releases().unwrap();
    commit(backend, [Write::Releases(changes.clone())]).unwrap();
    assert_eq!(stored(), changes[..2], "a device that has no key is on nothing");
    commit(backend, [put_key("pi", Accepted, 0), Write::Releases(changes.clone())]).unwrap();
    assert_eq!(stored(), changes);
    commit(backend, [put_key("pi", Accepted, 1)]).unwrap();
    assert_eq!(stored(), changes[..2]);

    let undone = vec![
        ReleaseChange::Release("v1".into(), None),
        Defaults(Vec::new()),
        Device(id("pi"), None),
        ReleaseChange::Pin(id("pi"), Jid(5), None),
    ];
    commit(backend, [Write::Releases(changes), Write::Releases(undone)]).unwrap();
    assert_eq!(stored(), [Defaults(Vec::new())]);
}
