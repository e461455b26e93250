//! Modules that speak the protocol themselves.

use pinch_config::key;
use pinch_custom::Proxy;
use pinch_runtime::{Class, args};
use pinch_value::{Value, map};

use crate::{Device, REGISTRY};

/// A module with one function, `run`.
pub fn script(body: &str) -> String {
    format!(
        r#"#!/bin/sh
read -r request
if [ "$PINCH_REQUEST" = describe ]; then
    echo '{{"pinch": 1, "return": {{"functions": {{"run": {{"doc": "Runs.", "params": ["x"]}}}}}}}}'
    exit
fi
{body}
"#
    )
}

#[test]
fn a_shell_module_calls_other_functions_and_may_print_anything() {
    let body = r#"printf 'noise'; echo more >&2
        echo "{\"pinch\": 1, \"call\": \"test.echo\", \"args\": [\"$PINCH_ARG_1 $PINCH_ARG_to\"]}"
        read -r answer; printf %s "$answer""#;
    let device = Device::with(&[("_modules/fan.sh", &script(body))]);
    assert_eq!(device.call("fan.run", args!["set"; to = 3]), Ok("set 3".into()));
    let doc = map! { "fan.run" => "fan.run(x)\n\nRuns." };
    assert_eq!(device.call("sys.doc", args!["fan"]), Ok(doc.into()));
    assert!(
        device.call("fan.stop", args![]).unwrap_err().starts_with("'fan.stop' is not available.")
    );
}

#[test]
fn a_module_that_misbehaves_fails_its_own_call() {
    for (body, fault) in [
        (
            "echo 'no such pin' >&2; exit 3",
            "_modules/bad exited with code 3 before it answered: no such pin",
        ),
        ("kill -9 $$", "was killed by signal 9"),
        ("cat /dev/zero >&2", "bytes that are no return"),
        (r#"yes '{"pinch": 1, "call": "test.ping"}'"#, "without waiting for the answers"),
        (r#"echo '{"pinch": 1, "return": oops}'"#, "not JSON"),
        (r#"echo '{"pinch": 2, "return": 0}'"#, "does not speak version 1"),
        (r#"echo '{"pinch": 1, "error": "too hot"}'"#, "too hot"),
    ] {
        let message =
            Device::with(&[("_modules/bad", &script(body))]).call("bad.run", args![]).unwrap_err();
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn a_module_that_hangs_is_given_up_on() {
    let mut device = Device::with(&[("_modules/slow", &script("sleep 600"))]);
    device.config.set(key::custom_module_timeout, 0.05);
    assert_eq!(
        device.call("slow.run", args![]),
        Err("_modules/slow did not answer in 0.05 seconds".into())
    );
}

#[test]
fn a_job_of_a_module_that_users_have_is_durable() {
    let device = Device::with(&[("_modules/test.sh", &script(""))]);
    let classes =
        ["test.ping", "grains.get", "no.such"].map(|name| REGISTRY.class(&device.config, name));
    assert_eq!(classes, [Class::Durable, Class::Instant, Class::Durable]);
}

#[test]
fn a_driver_lives_on_between_calls_and_starts_afresh_after_a_crash() {
    let driver = r#"#!/bin/sh
        while read -r request; do
            case $request in
                *'"describe"'*) answer='{"functions": {"init": {}, "ping": {}, "count": {}, "crash": {}}}' ;;
                *'"function": "init"'*) count=10 answer=true ;;
                *'"function": "crash"'*) exit 1 ;;
                *) count=$((count + 1)) answer=$count ;;
            esac
            echo "{\"pinch\": 1, \"return\": $answer}"
        done"#;
    let mut device = Device::with(&[("_proxy/meter", driver)]);
    device.config.set(key::proxy, map! { "proxytype" => "meter" });
    let [mut first, mut second] = [(); 2].map(|()| Proxy::new(device.job()).unwrap());
    assert!(first.call("meter.ping", args![]).unwrap().truthy());
    assert!(first.try_call("meter.grains", args![]).unwrap().is_none());
    assert_eq!(first.call("meter.count", args![]), Ok(Value::Int(12)));
    assert_eq!(second.call("meter.count", args![]), Ok(Value::Int(11)));
    assert!(first.call("meter.crash", args![]).is_err());
    assert_eq!(first.call("meter.count", args![]), Ok(Value::Int(11)));
    first.shutdown().unwrap();
}
