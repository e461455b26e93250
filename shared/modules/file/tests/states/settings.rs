//! logrotate, access control lists and mail aliases, beside the programs that read them.

use pinch_runtime::process::set_variable;
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value, map};

use crate::Device;

#[test]
fn logrotate_reads_what_was_set_and_the_rest_as_before() {
    let device = Device::new();
    if !device.has("logrotate") {
        return;
    }
    let root = device.root.path().display();
    let conf = device.write("conf", format!("weekly\nrotate 4\n\n# packages\ninclude {root}/d\n"));
    device.write("d/app", format!("{root}/a.log\n{root}/b.log {{\n\t# why\n\trotate 2\n\tpostrotate\n\t\ttrue\n\tendscript\n}}\n"));
    device.write("d/app.dpkg-old", "junk {");
    let set = |key: &str, value: Value, setting: Value| {
        device.converge("logrotate.set", args!["id", key, value, setting, &*conf]);
    };
    set("daily", true.into(), Value::Null);
    set("rotate", 9.into(), Value::Null);
    set(&format!("{root}/a.log"), "rotate".into(), 7.into());
    set(&format!("{root}/a.log"), "postrotate".into(), vec!["echo 1", "echo 2"].into());
    set(&format!("{root}/c.log"), "missingok".into(), true.into());
    let said = device.sh("touch a.log b.log; logrotate -d -s state conf 2>&1");
    assert!(!said.contains("error"), "{said}");
    for (log, count) in [("a", 7), ("b", 2), ("c", 9)] {
        let line = said
            .lines()
            .find(|it| it.starts_with("rotating") && it.contains(&format!("/{log}.log")));
        assert!(line.unwrap().contains(&format!("after 1 days ({count} rotations)")), "{said}");
    }
    assert_eq!(device.text("d/app").matches("# why").count(), 2);
    device.refuses(
        "logrotate.set",
        args!["id", "rotate", "1\ninclude /x", Value::Null, &*conf],
        "one directive",
    );
    device.write("d/app", format!("include {root}/d\n"));
    device.refuses("logrotate.set", args!["id", "rotate", 1, Value::Null, &*conf], "too deep");
}

#[test]
fn every_change_of_an_acl_is_what_setfacl_makes() {
    let device = Device::new();
    if !device.has("setfacl getfacl") {
        return;
    }
    device.sh("mkdir -p a/sub; touch a/file a/sub/tool; chmod 750 a/sub/tool; ln -s file a/link; cp -a a b");
    let (mut random, ours) = (fastrand::Rng::with_seed(7), device.path("a"));
    let lists = |tree| device.sh(&format!("cd {tree}; getfacl -n . file sub sub/tool"));
    for _ in 0..40 {
        let kind = ["user", "group", "d:user", "default:group"][random.usize(..4)];
        let (name, perms) =
            (["61001", "61002"][random.usize(..2)], ["r", "rw-", "rX", "rwx"][random.usize(..4)]);
        let (is_removal, recurse) = (random.u8(..3) == 0, random.bool());
        let state = if is_removal { "acl.absent" } else { "acl.present" };
        let (args, before) = (args![&*ours, kind, name, perms, recurse], lists("a"));
        let predicted = device.dry_run(state, args.clone()).unwrap();
        assert_eq!(lists("a"), before);
        assert_eq!(device.run(state, args.clone()).unwrap().changes, predicted.changes);
        assert!(device.run(state, args).unwrap().changes.is_empty());
        let edit = if is_removal {
            format!("-x {kind}:{name}")
        } else {
            format!("-m {kind}:{name}:{perms}")
        };
        device.sh(&format!("setfacl {} {edit} b", if recurse { "-R" } else { "" }));
        assert_eq!(lists("a"), lists("b"), "{edit}");
    }
    device.converge(
        "acl.list_present",
        args![&*ours, "user", vec!["61003", "61004"], "r"; force = true],
    );
    device.sh("setfacl -b b; setfacl -m u:61003:r,u:61004:r b");
    assert_eq!(lists("a"), lists("b"));
    let shown = device.cx.call("acl.getfacl", args![&*ours]).unwrap();
    let users = shown.get(ours.to_str().unwrap()).unwrap().get("user").unwrap().as_list().unwrap();
    assert_eq!(users[1].get("61003").unwrap().get("octal"), Some(&4.into()));
    let modify = |more: Map| {
        let args = Args { named: more, ..args!["user", "61003", "r", &*device.path("gone")] };
        device.cx.call("acl.modfacl", args)
    };
    assert!(modify(Map::new()).is_err());
    assert_eq!(modify(map! { "raise_err" => false }), Ok(true.into()));
    assert!(device.cx.take_warnings()[0].contains("gone"));
    device.cx.call("acl.wipefacls", args![&*ours; recursive = true]).unwrap();
    device.sh("setfacl -R -b b");
    assert_eq!(lists("a"), lists("b"));
}

#[test]
fn an_alias_is_set_with_its_further_lines_and_taken_back_if_newaliases_fails() {
    let device = Device::new();
    let old = "# mail\nRoot: a, # why\n\tb\nlist: \"|run #1\", :include:/x\nroot: again\n";
    device.write("aliases", old);
    device.write("bin/newaliases", "#!/bin/sh\n: >\"$0.ran\"\ntest ! -e \"$0.broken\"\n");
    device.sh("chmod +x bin/newaliases");
    set_variable(&device.cx, "PATH", device.path("bin").to_str());
    assert_eq!(device.dry_run("alias.present", args!["root", "c"]).unwrap().result, None);
    assert!(device.text("aliases") == old && !device.path("bin/newaliases.ran").exists());
    device.converge("alias.present", args!["root", vec!["c", "d"]]);
    let new = "# mail\nRoot: c, d # why\nlist: \"|run #1\", :include:/x\n";
    assert!(device.text("aliases") == new && device.path("bin/newaliases.ran").exists());
    let all = map! { "Root" => "c, d", "list" => "\"|run #1\", :include:/x" };
    assert_eq!(device.cx.call("aliases.list_aliases", args![]), Ok(all.into()));
    device.refuses("alias.present", args!["a", "b\nroot: evil"], "not one alias");
    device.write("bin/newaliases.broken", "");
    device.refuses("alias.absent", args!["list"], "newaliases");
    assert_eq!(device.text("aliases"), new);
}
