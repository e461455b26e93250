//! Generations of synced modules.

use std::fs;
use std::thread;

use pinch_runtime::args;
use pinch_value::Value;

use crate::Device;
use crate::executables::script;

fn returning(number: usize) -> String {
    // The length differs too, so that the file roots cannot take it for the last one.
    script(&format!(r#"echo '{{"pinch": 1, "return": {number}}}' {}"#, " ".repeat(number)))
}

fn generations(device: &Device) -> usize {
    device.root.path().join("cache/custom").read_dir().unwrap().count() - 1
}

#[test]
fn with_no_modules_nothing_is_written() {
    let device = Device::with(&[("top.sls", "base: {}")]);
    device.job().sync_custom(&["base".into()]).unwrap();
    assert!(!device.root.path().join("cache/custom").exists());
}

#[test]
fn a_sync_lists_what_is_new_and_removes_what_is_gone() {
    let device = Device::with(&[("_modules/a", &returning(1)), ("_modules/b.sh", &returning(2))]);
    device.write("_modules/b.sh", &returning(3));
    device.write("_states/c.py", "");
    assert_eq!(device.call("saltutil.sync_modules", args![]), Ok(vec!["modules.b"].into()));
    assert_eq!(device.call("saltutil.sync_modules", args![]), Ok(Value::List(vec![])));
    assert!(
        device
            .call("saltutil.sync_modules", args!["bsae"])
            .unwrap_err()
            .contains("no saltenv 'bsae'")
    );
    assert_eq!(device.call("a.run", args![]), Ok(1.into()));

    fs::remove_file(device.root.path().join("srv/_modules/a")).unwrap();
    let synced = device.call("saltutil.sync_all", args![]).unwrap();
    assert_eq!(synced.get("states"), Some(&vec!["states.c"].into()));
    assert!(device.call("a.run", args![]).is_err());
    assert_eq!(device.call("b.run", args![]), Ok(3.into()));
}

#[test]
fn a_job_keeps_its_generation_until_it_ends() {
    let device = Device::with(&[("_modules/v", &returning(1))]);
    let job = device.job();
    assert!(job.has_function("v.run"));
    for number in [2, 3] {
        device.write("_modules/v", &returning(number));
        device.call("saltutil.sync_modules", args![]).unwrap();
    }
    assert_eq!(job.call("v.run", args![]), Ok(1.into()));
    assert_eq!(device.call("v.run", args![]), Ok(3.into()));
    assert!(device.root.path().join("cache/custom/1").exists());
    drop(job);

    // Another test's child, between fork and exec, may hold a generation for a moment.
    let only_one_is_left = (4..100).any(|number| {
        device.write("_modules/v", &returning(number));
        device.call("saltutil.sync_modules", args![]).unwrap();
        generations(&device) == 1
    });
    assert!(only_one_is_left);
}

#[test]
fn calls_never_fail_while_syncs_run() {
    let device = Device::with(&[("_modules/v", &returning(0))]);
    thread::scope(|scope| {
        let callers = [(); 2].map(|()| {
            scope.spawn(|| (0..60).for_each(|_| drop(device.call("v.run", args![]).unwrap())))
        });
        for number in (1..).take_while(|_| callers.iter().any(|it| !it.is_finished())) {
            device.write("_modules/v", &returning(number));
            device.call("saltutil.sync_modules", args![]).unwrap();
        }
    });
}

#[test]
fn a_damaged_generation_is_replaced_by_the_next_sync() {
    let device = Device::with(&[("_modules/v", &returning(1))]);
    for name in ["index.json", "index.json.spare"] {
        fs::write(device.root.path().join("cache/custom/current").join(name), "{").unwrap();
    }
    assert!(device.call("v.run", args![]).is_err());
    assert_eq!(device.call("saltutil.sync_modules", args![]), Ok(vec!["modules.v"].into()));
    assert_eq!(device.call("v.run", args![]), Ok(1.into()));
}
