//! Each kind of state that changes a file, a link, a folder, a mode or a service leaves no trace.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use pinch_tests::{Fleet, has_namespaces, json};

use crate::{apply, undo_step};

const LAY_OUT: &str = r#"set -e; mkdir -p w/tree/deep w/clean w/moved/inner w/unpacked/d w/stale pack/d/new; cd w
for file in managed mode append line replace block comment touch renamed victim linked locked acl \
    patched tree/a tree/deep/b clean/stray moved/inner/c unpacked/d/old stale/d ini json boot rotate
do printf 'old\n' > $file; done
printf '[a]\nk = 1\n' > ini; printf '{}' > json; printf 'weekly\n' > rotate; printf 'k=1\n' > keyed
ln -s managed link; ln -s a tree/link; mkfifo tree/pipe; ln linked twin; chmod 2750 tree/deep
touch -d 2001-02-03 touch stale/d tree/a; chmod 500 tree/deep
cd ..; echo new | tee pack/d/old > pack/d/new/file; chmod 700 pack/d; tar -C pack -cf srv/pack.tar d"#;

const FILES: &str = r#"{% set w = '@ROOT@/w/' %}
{{w}}managed: {file.managed: [contents: new, mode: '0600']}
{{w}}mode: {file.managed: [mode: '4711', replace: false]}
{{w}}a/b/new: {file.managed: [contents: new, makedirs: true]}
{{w}}append: {file.append: [text: more]}
{{w}}line: {file.line: [content: new, match: old, mode: replace]}
{{w}}replace: {file.replace: [pattern: old, repl: new, backup: .bak]}
{{w}}block: {file.blockreplace: [content: new, append_if_not_found: true]}
{{w}}comment: {file.comment: [regex: ^old]}
{{w}}keyed: {file.keyvalue: [key: k, value: 2]}
{{w}}touch: {file.touch: []}
{{w}}touched: {file.touch: []}
{{w}}json: {file.serialize: [dataset: {a: 1}, serializer: json]}
{{w}}link: {file.symlink: [target: elsewhere]}
{{w}}victim: {file.symlink: [target: managed, force: true]}
{{w}}hard: {file.hardlink: [target: {{w}}append]}
{{w}}linked: {file.managed: [contents: new]}
{{w}}copy: {file.copy: [source: {{w}}moved]}
{{w}}there: {file.rename: [source: {{w}}moved]}
{{w}}there/inner/c: {file.managed: [contents: new]}
{{w}}renamed2: {file.rename: [source: {{w}}renamed]}
modes: {file.directory: [name: {{w}}tree, dir_mode: 711, file_mode: 640, recurse: [mode]]}
{{w}}tree: {file.absent: []}
again: {file.symlink: [name: {{w}}tree, target: {{w}}clean]}
{{w}}clean: {file.recurse: [source: 'salt://folder', clean: true]}
{{w}}stale: {file.tidied: [age: 30, time_comparison: mtime]}
{{w}}unpacked: {archive.extracted: [source: 'salt://pack.tar', overwrite: true]}
{{w}}fresh: {archive.extracted: [source: 'salt://pack.tar']}
{{w}}ini: {ini.options_present: [sections: {a: {k: 2}}]}
pi: {raspi.config_present: [name: gpu_mem, value: 16, path: {{w}}boot]}
rotate: {logrotate.set: [key: rotate, value: 2, conf_file: {{w}}rotate]}
role: {grains.present: [value: kiosk]}
"#;

/// All that is beneath a folder: each path's mode, owner and contents, and a file's time.
fn snapshot(path: &Path, all: &mut BTreeMap<PathBuf, String>) {
    let found = path.symlink_metadata().unwrap();
    let contents = match found.is_file() {
        true => format!("{:?} at {}", fs::read_to_string(path), found.mtime()),
        false => format!("{:?}", path.read_link().ok()),
    };
    all.insert(path.into(), format!("{:o} {} {contents}", found.mode(), found.uid()));
    for entry in found.is_dir().then(|| fs::read_dir(path).unwrap()).into_iter().flatten() {
        snapshot(&entry.unwrap().path(), all);
    }
}

fn tree(fleet: &Fleet, folder: &str) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    snapshot(&fleet.path(folder), &mut all);
    all
}

fn shell(fleet: &Fleet, script: &str) {
    let ran = Command::new("sh").args(["-c", script]).current_dir(fleet.root()).status();
    assert!(ran.unwrap().success());
}

/// Every step must change something, and `state.revert` must then leave `folder` as it was.
#[track_caller]
fn apply_and_revert(fleet: &Fleet, folder: &str, meanwhile: &dyn Fn()) {
    let before = tree(fleet, folder);
    let applied = apply(fleet, &[]).expect(0, &[]).json();
    for (tag, step) in applied["pi"].as_object().unwrap() {
        assert_ne!(step["changes"], json!({}), "{tag}");
    }
    meanwhile();
    let undone = fleet.job(&["pi", "state.revert"]).expect(0, &[]).json();
    assert_eq!(undo_step(&undone["pi"])["changes"]["not_undone"], json!(null));
    let after = tree(fleet, folder);
    let differs = |path: &&PathBuf| before.get(*path) != after.get(*path);
    let paths = before.keys().chain(after.keys()).filter(differs);
    let changed: Vec<_> = paths.map(|path| (path, before.get(path), after.get(path))).collect();
    assert!(changed.is_empty(), "{changed:#?}");
}

fn with_files() -> Fleet {
    let plan = Fleet::plan().file("srv/main.sls", FILES).file("srv/folder/sub/file", "new");
    let mut fleet = plan.start();
    shell(&fleet, LAY_OUT);
    fleet.configure_agent("pi", json!({}));
    fleet.start_agent("pi");
    fleet.wait_up("pi");
    fleet
}

#[test]
fn file_states_leave_no_trace() {
    let fleet = with_files();
    // The second run must find all its work to do again, whatever pinch has noted of the first.
    for _ in 0..2 {
        apply_and_revert(&fleet, "w", &|| ());
        assert_eq!(fleet.path("w/linked").metadata().unwrap().nlink(), 2);
        assert!(!fleet.path("pi/conf/grains").exists());
    }
    shell(&fleet, "chmod -R u+w w");
}

#[test]
fn file_states_leave_no_trace_when_the_log_is_on_another_volume() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = with_files();
    // A pipe cannot be copied, and a file that is a mount point cannot be replaced.
    let setup = "rm @ROOT@/w/tree/pipe && mount --bind @ROOT@/w/replace @ROOT@/w/replace && \
                 mkdir -p $0/undo && mount -t tmpfs none $0/undo";
    fleet.kill_agent("pi");
    fleet.start_agent_as("pi", fleet.in_namespace("pinch-agent", "pi", setup));
    fleet.wait_up("pi");
    apply_and_revert(&fleet, "w", &|| ());
    shell(&fleet, "chmod -R u+w w");
}

/// OpenRC's two commands, and `crontab`, over files in /etc. A service runs while its file in
/// /etc/running holds the settings that it has read.
const SYSTEM: &str = r#"set -e; mkdir -p bin home etc/init.d etc/running etc/runlevels/default; cd etc
echo "root:x:0:0::$PWD/home:/bin/sh" > passwd; echo root:x:0: > group; mkdir home
echo '127.0.0.1 localhost' > hosts; echo 'root: nobody' > aliases; echo '@reboot true' > crontab
for name in web spare off; do echo old > $name.conf; printf '#!/bin/sh\n' > init.d/$name; done
chmod +x init.d/*; cp web.conf running/web; cp spare.conf running/spare
ln -s /etc/init.d/spare runlevels/default/; touch -d 2001-02-03 crontab running/*; cd ../bin
cat > rc-service <<'END'
#!/bin/sh
test -x /etc/init.d/$1 || exit 1
case $2 in
status) test -e /etc/running/$1 || exit 3 ;;
stop) rm /etc/running/$1 ;;
*) cat /etc/$1.conf > /etc/running/$1 && touch -d 2001-02-03 /etc/running/$1 ;;
esac
END
cat > rc-update <<'END'
#!/bin/sh
if test $1 = add; then ln -s /etc/init.d/$2 /etc/runlevels/$3/; else rm /etc/runlevels/$3/$2; fi
END
cat > crontab <<'END'
#!/bin/sh
if test $1 = -l; then cat /etc/crontab; else cat > /etc/crontab; touch -d 2001-02-03 /etc/crontab; fi
END
printf '#!/bin/sh\n' > newaliases; chmod +x *"#;

const SERVICES: &str = r#"
/etc/web.conf: {file.managed: [contents: new]}
web: {service.running: [watch: [/etc/web.conf]]}
/etc/init.d/added: {file.managed: [contents: '#!/bin/sh', mode: 755]}
/etc/added.conf: {file.managed: [contents: new]}
added: {service.running: [enable: true]}
/etc/off.conf: {file.managed: [contents: new]}
'off': {service.running: [watch: [/etc/off.conf]]}
spare: {service.dead: [enable: false]}
/etc/init.d/spare: {file.absent: []}
till: {host.present: [ip: 10.0.0.9]}
postmaster: {alias.present: [target: root]}
date: {cron.present: [minute: 5]}
AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA:
  ssh_auth.present: [user: root, enc: ssh-ed25519]
"#;

#[test]
fn services_and_system_files_leave_no_trace() {
    if !has_namespaces() {
        return;
    }
    let mut fleet = Fleet::plan().file("srv/main.sls", SERVICES).start();
    shell(&fleet, SYSTEM);
    fleet.configure_agent("pi", json!({}));
    let setup = "mount --bind @ROOT@/etc /etc && mount -t tmpfs none /run && PATH=@ROOT@/bin:$PATH";
    fleet.start_agent_as("pi", fleet.in_namespace("pinch-agent", "pi", setup));
    fleet.wait_up("pi");
    apply_and_revert(&fleet, "etc", &|| assert_eq!(fleet.lines("etc/running/web"), ["new"]));
}
