//! What any backend must do for labels.

use pinch_master::store::KeyState::{Accepted, Pending};
use pinch_master::store::{Backend, Labels, Token, Write};
use pinch_value::{Map, map};

use crate::contract::{put_key, redeem, token};
use crate::{commit, id};

pub fn label(name: &str, set: Map, remove: &[&str]) -> Write {
    let (set, remove) =
        (Labels::new(&set).unwrap(), remove.iter().map(|it| (*it).into()).collect());
    Write::Label { ids: vec![id(name)], set, remove }
}

pub fn labels_come_from_edits_and_tokens_and_go_with_the_key(backend: &dyn Backend) {
    let labels = || backend.reads().agents().unwrap()[0].1.labels.map().clone();
    let first = label("pi", map! { "site" => "a", "ring" => 1, "old" => "x" }, &[]);
    let unknown = label("nobody", map! { "site" => "a" }, &[]);
    commit(backend, [put_key("pi", Pending, 1), first, label("pi", Map::new(), &["old"]), unknown])
        .unwrap();
    assert_eq!(labels(), map! { "ring" => "1", "site" => "a" });

    let given = Labels::new(&map! { "site" => "b" }).unwrap();
    let token = Token { labels: given, ..token("t", 9, 1) };
    commit(backend, [Write::PutToken { token: token.clone(), now: 0 }, redeem("t", "pi", 1, 0)])
        .unwrap();
    assert_eq!(labels(), map! { "ring" => "1", "site" => "b" });
    assert_eq!(backend.reads().token(token.hash).unwrap().unwrap().labels, token.labels);

    commit(backend, [put_key("pi", Accepted, 2)]).unwrap();
    assert_eq!(labels(), Map::new());
}
