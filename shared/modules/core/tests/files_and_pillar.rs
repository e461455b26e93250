//! `cp.*`, `config.*`, `match.*`, `mine.*` and `pillar.*` on a masterless device.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;

use pinch_runtime::files::Digest;
use pinch_runtime::{Args, Cx, Detached, Registry, Result};
use pinch_value::{Value, map};

struct Device {
    folder: tempfile::TempDir,
    cx: Cx,
}

fn yaml(text: &str) -> Value {
    pinch_yaml::load(text).unwrap()
}

impl Device {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("roots/web/conf/empty")).unwrap();
        fs::write(folder.path().join("roots/web/conf/site"), "text").unwrap();
        fs::write(folder.path().join("roots/web/init.sls"), "").unwrap();
        let config = map! {
            "id" => "kiosk-1",
            "file_client" => "local",
            "file_roots" => map! { "base" => folder.path().join("roots").as_path() },
            "cachedir" => folder.path().join("cache").as_path(),
            "wifi" => yaml("{channel: 1}"),
            "mine_functions" => yaml("{test.ping: []}"),
        };
        let grains = Arc::new(map! { "os" => "Debian", "wifi" => yaml("{channel: 2, chip: bcm}") });
        let registry = Registry(&[pinch_modules::MODULES, pinch_modules::EXTRAS]);
        let cx = Cx::new(config.into(), grains, registry, Arc::new(Detached), None);
        let pillar = "{wifi: {psk: secret}, dns: [a], mine_functions: {os: [mine_function: grains.get, os]}}";
        cx.set_pillar(yaml(pillar).into_map().unwrap());
        Self { folder, cx }
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Runs a call as typed, with `; ` between words and `HERE` for the device's folder.
    fn run(&self, line: &str) -> Result<Value> {
        let line = line.replace("HERE", self.folder.path().to_str().unwrap());
        let words: Vec<String> = line.split("; ").map(Into::into).collect();
        let (positional, named) = pinch_yaml::parse_args(&words[1..]);
        self.cx.call(&words[0], Args { positional, named })
    }

    fn check(&self, cases: &[(&str, &str)]) {
        for (line, wanted) in cases {
            assert_eq!(self.run(line), Ok(yaml(wanted)), "{line}");
        }
    }
}

#[test]
fn a_setting_comes_from_the_first_source_to_have_it() {
    Device::new().check(&[
        ("config.get; wifi:channel", "1"),
        ("config.get; wifi:channel; omit_opts=True", "2"),
        ("config.get; wifi:psk", "secret"),
        ("config.get; wifi:none; 7", "7"),
        ("config.get; wifi; merge=recurse", "{channel: 1, chip: bcm, psk: secret}"),
        ("config.get; wifi; merge=overwrite", "{channel: 1}"),
        ("config.option; wifi:channel", "''"),
        ("config.option; d*; wildcard=True", "{dns: [a]}"),
        ("config.merge; wifi", "{channel: 1, psk: secret}"),
    ]);
}

#[test]
fn pillar_is_masked_unless_asked_for() {
    Device::new().check(&[
        ("pillar.get; wifi", "{psk: '**********'}"),
        ("pillar.item; wifi:psk; gone; unmask=True", "{'wifi:psk': secret, gone: ''}"),
        ("pillar.get; dns; [b, a]; merge=True; unmask=True", "[b, a]"),
        ("pillar.obfuscate; dns", "{dns: [<str>]}"),
        ("pillar.keys; wifi", "[psk]"),
        ("pillar.raw; dns", "[a]"),
        ("pillar.filter_by; {a: 1, default: 2}; dns", "1"),
    ]);
}

#[test]
fn a_device_knows_which_targets_select_it() {
    Device::new().check(&[
        ("match.glob; kiosk-*", "true"),
        ("match.glob; kiosk-*; minion_id=gateway", "false"),
        ("match.compound; G@os:Debian and I@dns:a", "true"),
        ("match.filter_by; {a: 1, k*: {b: 2}}; merge={c: 3}", "{b: 2, c: 3}"),
        ("match.search_by; {x: [a, k*], z: [b]}", "[x]"),
    ]);
}

#[test]
fn the_mine_holds_what_was_sent_until_it_is_dropped() {
    let device = Device::new();
    device.check(&[
        ("mine.update", "true"),
        ("mine.send; word; hello; mine_function=test.echo", "true"),
        ("mine.get; k*; os", "{kiosk-1: Debian}"),
        ("mine.get; other; os", "{}"),
        ("mine.delete; os", "true"),
        ("mine.get; k*; os,word,test.ping", "{word: {kiosk-1: hello}, test.ping: {kiosk-1: true}}"),
        ("mine.flush", "true"),
        ("mine.get; k*; word", "{}"),
    ]);
    assert!(device.run("mine.send; test.ping; allow_tgt=a").is_err());
}

#[test]
fn files_are_listed_read_and_checked() {
    let device = Device::new();
    device.check(&[
        ("cp.list_master; prefix=web/c", "[web/conf/site]"),
        ("cp.list_master_dirs", "[web, web/conf, web/conf/empty]"),
        ("cp.list_states", "[web]"),
        ("cp.get_file_str; salt://none", "false"),
        ("cp.get_url; salt://web/conf/site; None", "text"),
    ]);
    for (contents, is_right) in [("text", true), ("other", false)] {
        let hash = Digest::of(contents.as_bytes());
        let cached =
            device.run(&format!("cp.cache_file; salt://web/conf/site; source_hash={hash}"));
        assert_eq!(cached.is_ok(), is_right);
    }
}

#[test]
fn a_copy_keeps_the_mode_and_the_link_and_is_not_written_twice() {
    let device = Device::new();
    fs::write(device.path("real"), "old").unwrap();
    fs::set_permissions(device.path("real"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", device.path("site")).unwrap();
    let copy = || {
        device.run("cp.get_file; salt://web/conf/site; HERE").unwrap();
        fs::metadata(device.path("real")).map(|it| (it.mode() & 0o777, it.len(), it.ino())).unwrap()
    };
    let first = copy();
    assert_eq!((first.0, first.1, copy()), (0o640, 4, first));
    assert!(device.run("cp.get_file; salt://web/conf/site; HERE/none/file").is_err());

    device.run("cp.get_dir; salt://web/conf; HERE/out").unwrap();
    assert!(device.path("out/conf/site").is_file() && device.path("out/conf/empty").is_dir());
}
