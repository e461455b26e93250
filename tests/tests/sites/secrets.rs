//! The `gpg` renderer and `decrypt_pillar`, and that no value of a pillar reaches a log.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use pinch_tests::{Fleet, json, wait_until};
use tempfile::TempDir;

use super::{has, pillar, sh};

struct Keyring(TempDir);

impl Keyring {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        sh(
            home.path(),
            "gpg --homedir . --batch --passphrase '' --quick-gen-key site future-default default never",
        );
        Self(home)
    }

    /// `secret` is a format for `printf`.
    fn encrypt(&self, secret: &str) -> String {
        let gpg = "gpg --homedir . --batch --armor --trust-model always -e -r site";
        sh(self.0.path(), &format!("printf '{secret}' | {gpg}"))
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        sh(self.0.path(), "gpgconf --homedir . --kill all");
    }
}

#[test]
fn each_message_is_decrypted_once_for_the_whole_fleet() {
    if !has("gpg") {
        return;
    }
    let keyring = Keyring::new();
    let [psk, token, whole] =
        ["s3: {{ cret }}\\n", "T0KEN", "whole: in-a-file"].map(|it| keyring.encrypt(it));
    let marked = json!({"wifi": {"psk": psk, "ssid": "depot"}, "urls": [format!("x://{token}")]});
    let by_path = json!({"vault": {"token": token.trim_end().replace('\n', "\\n")}, "left": token});
    let mut fleet = Fleet::plan()
        .master(json!({"gpg_keydir": keyring.0.path(), "decrypt_pillar": ["vault:token", "none"],
            "event_return": "rawfile_json", "rawfile_json.filename": "@ROOT@/events"}))
        .agents(&["a", "b", "c"])
        .file("pillar/top.sls", "base: {'*': [marked, by_path, whole]}")
        .file("pillar/marked.sls", &format!("#!jinja|yaml|gpg\n{marked}"))
        .file("pillar/by_path.sls", &by_path.to_string())
        .file("pillar/whole.sls", &format!("#!gpg|yaml\n{whole}"))
        .start();
    let real = sh(fleet.root(), "command -v gpg");
    let counter = format!("#!/bin/sh\necho >> @ROOT@/runs\nexec {} \"$@\"\n", real.trim());
    fs::set_permissions(fleet.write("bin/gpg", &counter), fs::Permissions::from_mode(0o755))
        .unwrap();
    let mut master = fleet.command("pinch-master", "master", &["-l", "debug"]);
    master.env("PATH", format!("{}:/usr/bin:/bin", fleet.path("bin").display()));
    fleet.start_master_as(master);
    ["a", "b", "c"].iter().for_each(|id| fleet.wait_up(id));

    let wanted = json!({
        "wifi": {"psk": "s3: {{ cret }}", "ssid": "depot"}, "urls": ["x://T0KEN"],
        "vault": {"token": "T0KEN"}, "left": token, "whole": "in-a-file",
    });
    let pillars = fleet.job(&["*", "pillar.items", "unmask=True"]).expect(0, &[]).json();
    assert_eq!(pillars, json!({"a": wanted, "b": wanted, "c": wanted}));
    assert_eq!(fleet.lines("runs").len(), 3);

    fleet.job(&["a", "test.echo", "https://me:T0KEN@host/"]).expect(0, &["T0KEN"]);
    let say = "say: {cmd.run: [name: 'echo said {{ pillar.wifi.psk }} {{ pillar.whole }}']}";
    fleet.write("srv/say.sls", say);
    let ran = fleet.job(&["a", "state.apply", "say"]).expect(0, &["said s3: {{ cret }}"]);
    let is_return = |line: &String| line.contains("/ret/a") && line.contains("said **********");
    wait_until("its event", || fleet.lines("events").iter().any(is_return));
    for text in [fleet.log("master"), fleet.lines("events").concat()] {
        let leaks = ["T0KEN", "cret }}", "in-a-file"].iter().any(|it| text.contains(it));
        assert!(!leaks, "{text}\n{}", ran.out);
    }
}

#[test]
fn a_message_that_cannot_be_decrypted_is_an_error_unless_that_is_allowed() {
    if !has("gpg") {
        return;
    }
    let (keyring, another) = (Keyring::new(), Keyring::new());
    let (ours, theirs) = (keyring.encrypt("ours"), another.encrypt("theirs"));
    let file = |message: &str| format!("#!yaml|gpg\n{}", json!({"word": message}));
    let mut fleet = Fleet::plan()
        .master(json!({"gpg_keydir": keyring.0.path()}))
        .agents(&["foreign", "cut"])
        .agent("thief", json!({"grains": {"site": ours}}))
        .file("pillar/top.sls", "base: {'*': ['{{ grains.id }}']}")
        .file("pillar/foreign.sls", &file(&theirs))
        .file("pillar/cut.sls", &file(&ours[..150]))
        .file("pillar/thief.sls", "#!jinja|yaml|gpg\nsite: {{ grains.site | json }}")
        .start();
    for id in ["foreign", "cut", "thief"] {
        let error = format!("Rendering SLS '{id}' failed. Please see master log for details.");
        assert_eq!(pillar(&fleet, id), json!({"_errors": [error]}));
    }
    fleet.configure_master(
        json!({"gpg_keydir": keyring.0.path(), "gpg_decrypt_must_succeed": false}),
    );
    fleet.start_master();
    fleet.wait_up("foreign");
    assert_eq!(pillar(&fleet, "foreign"), json!({"word": theirs.trim_end()}));
}

#[test]
fn a_device_without_a_master_decrypts_with_its_own_keyring() {
    if !has("gpg") {
        return;
    }
    let keyring = Keyring::new();
    let fleet = Fleet::plan()
        .file("pillar/top.sls", "base: {'*': [wifi]}")
        .file("pillar/wifi.sls", &format!("#!yaml|gpg\n{}", json!({"psk": keyring.encrypt("own")})))
        .start();
    let config =
        json!({"gpg_keydir": keyring.0.path(), "pillar_roots": {"base": ["@ROOT@/pillar"]}});
    fleet.configure_agent("alone", config);
    let ran = fleet.call("alone", &["--local", "pillar.get", "psk", "unmask=True"]);
    assert_eq!(ran.expect(0, &[]).json(), json!({"local": "own"}));

    // As in Salt, `root_dir` does not move the keyring.
    fleet.configure_agent(
        "rooted",
        json!({"gpg_keydir": keyring.0.path(), "root_dir": "@ROOT@/top"}),
    );
    let message = format!("data={}", json!([keyring.encrypt("own")]));
    let ran = fleet.call("rooted", &["--local", "pillar.decrypt", &message]);
    assert_eq!(ran.expect(0, &[]).json(), json!({"local": ["own"]}));
}

#[test]
fn no_error_puts_a_value_of_the_pillar_in_a_log() {
    let broken = [
        "password: *SECRET",
        "password: !SECRET",
        "password: \"SECRET\" x",
        "password: ab{{SECRET x",
        "password: ab{{SECRET}}",
        "SECRET: 1\nSECRET: 2",
        "password: {{ 'SECRET' | int(none) + salt['SECRET']() }}",
        "password: {{ raise('SECRET') }}",
        "include: [{a: {SECRET: 1}}]",
        "#!json\n{\"password\": SECRET}",
    ];
    let commands = json!([{"cmd_json": "echo SECRET"}, {"cmd_yaml": "echo SECRET >&2; exit 3"}]);
    let mut plan = Fleet::plan().master(json!({"ext_pillar": commands})).agents(&["a"]);
    for (number, text) in broken.iter().enumerate() {
        plan = plan.file(&format!("pillar/bad{number}.sls"), text);
    }
    let fleet = plan.file("pillar/top.sls", "base: {'*': ['bad*']}").start();
    let errors = pillar(&fleet, "a")["_errors"].take();
    assert_eq!(errors.as_array().unwrap().len(), broken.len() + 2, "{errors}");
    fleet.write("pillar/top.sls", "base: *SECRET");
    let of_top = pillar(&fleet, "a");
    fleet.wait_log("master", "top file failed");
    fleet.wait_log("master", "bad5.sls:2");
    for text in [errors.to_string(), of_top.to_string(), fleet.log("master"), fleet.log("a")] {
        assert!(!text.contains("SECRET"), "{text}");
    }
}

#[test]
fn sdb_serves_the_masters_configuration_its_pillar_and_its_runner() {
    let fleet = Fleet::plan()
        .master(json!({
            "own": {"driver": "yaml", "files": ["@ROOT@/sdb.yml"]},
            "around": {"driver": "env"},
            "ext_pillar": [{"cmd_yaml": "sdb://own/command"}],
            "unused.password": "sdb://none/password",
        }))
        .file("sdb.yml", "{command: 'echo asset: 7', wifi: {psk: word}}")
        .file("pillar/top.sls", "base: {'*': [wifi]}")
        .file("pillar/wifi.sls", "psk: {{ salt['sdb.get']('sdb://own/wifi:psk') }}")
        .start();
    assert_eq!(fleet.runner(&["pillar.show_pillar", "pi"]), json!({"psk": "word", "asset": 7}));
    assert_eq!(fleet.runner(&["sdb.get", "sdb://around/AGENT"]), "master");
    fleet.wait_log("master", "cannot look up sdb://none/password");
}
