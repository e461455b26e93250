//! Modules written for Salt.

use pinch_config::key;
use pinch_custom::{Proxy, run_beacon, run_runner};
use pinch_runtime::{ErrorKind, Returned, args};
use pinch_value::{Map, Value, json, map};

use crate::Device;

const LED: &str = r#"
import logging, os, sys
from concurrent.futures import ThreadPoolExecutor
from os.path import join
import salt.utils.yaml
from salt.exceptions import CommandExecutionError
import wiring

log = logging.getLogger(__name__)
__virtualname__ = "led"
__func_alias__ = {"list_": "list"}

def __virtual__():
    return __virtualname__ if "cmd.run" in __salt__ and "led.list" not in __salt__ else False

def list_(colour="red", *more):
    "Lists the LEDs."
    print('{"pinch": 1, "return": "stray"}')
    os.system("echo stray; cat")
    log.warning("listing")
    return {
        "colour": colour, "id": __grains__["id"], "site": __pillar__.get("site"),
        "test": __opts__["test"], "ran": __salt__["cmd.run"]("echo a | b"),
        "pins": (wiring.pin(), __utils__["wiring.pin"]()), "echo": __salt__.test.echo({1}),
        "yaml": salt.utils.yaml.safe_load("a: [1]"), "true": salt.utils.data.is_true("True"),
    }

def count(depth):
    __context__["count"] = __context__.get("count", 0) + 1
    return __salt__["led.count"](depth - 1) if depth else __context__["count"]

def threads():
    return sum(ThreadPoolExecutor(8).map(__salt__["test.echo"], range(100)))

def fresh_grain():
    before = __grains__.get("rack")
    __salt__["grains.setval"]("rack", 4)
    return [before, __grains__["rack"]]

def code():
    __context__["retcode"] = 5
    return b"\xff"

def refuse():
    raise CommandExecutionError("no GPIO")

def divide():
    return 1 / 0

def crash():
    os._exit(9)
"#;

fn led() -> Device {
    Device::with(&[
        ("_modules/pi_led.py", LED),
        ("_utils/wiring.py", "def pin():\n    return 17\n"),
    ])
}

#[test]
fn a_module_has_salts_globals_and_helpers() {
    let wanted = r#"{"colour": "blue", "id": "pi", "site": "north", "test": false, "ran": "a | b",
        "pins": [17, 17], "echo": [1], "yaml": {"a": [1]}, "true": true}"#;
    let device = led();
    let job = device.job();
    let call = |name, args| job.call(name, args).unwrap();
    assert_eq!(call("led.list", args![; colour = "blue"]), json::parse(wanted).unwrap());
    assert_eq!(call("led.count", args![3]), 4.into());
    assert_eq!(call("led.threads", args![]), 4950.into());
    assert_eq!(call("led.fresh_grain", args![]), vec![None, Some(4)].into());
    let doc = map! { "led.list" => "led.list(colour='red', *more)\n\nLists the LEDs." };
    assert_eq!(call("sys.doc", args!["led.list", "led.join"]), doc.into());
    let returned = Returned { value: Value::Bytes(vec![0xff]), retcode: 5 };
    assert_eq!(job.call_with_code("led.code", args![]), Ok(returned));
}

#[test]
fn a_fault_fails_one_call_and_says_where() {
    let device = led();
    let job = device.job();
    let fault = |name, args| job.call(name, args).unwrap_err();
    assert_eq!(fault("led.refuse", args![]).message, "no GPIO");
    let line = LED.lines().position(|line| line.contains("1 / 0")).unwrap() + 1;
    let placed = format!("_modules/pi_led.py:{line}: ZeroDivisionError: division by zero");
    assert_eq!(fault("led.divide", args![]).message, placed);
    assert_eq!(fault("led.refuse", args![1]).kind, ErrorKind::Invalid);
    assert!(fault("led.count", args![100]).message.contains("deep"));
    assert!(fault("led.crash", args![]).message.contains("exited with code 9"));
    assert_eq!(job.call("led.count", args![0]), Ok(1.into()));
}

#[test]
fn a_module_that_does_not_load_says_why_and_hides_nothing() {
    let device = Device::with(&[
        ("_modules/cloud.py", "import os\nimport salt.cloud\n"),
        ("_modules/gpio.py", "def __virtual__():\n    return False, 'not a Pi'\n"),
        ("_modules/grains.py", "def get(:\n"),
        ("_modules/test.py", "\u{feff}def echo(text):\r\n    return 'mine'"),
    ]);
    for (name, why) in [
        (
            "cloud.x",
            "_modules/cloud.py:2: ModuleNotFoundError: pinch does not provide salt.cloud; see salt_python",
        ),
        ("gpio.x", "_modules/gpio.py: __virtual__ returned False: not a Pi"),
        ("grains.x", "_modules/grains.py:1: SyntaxError: invalid syntax"),
    ] {
        assert_eq!(device.call(name, args![]), Err(format!("'{name}' is not available. {why}")));
    }
    assert_eq!(device.call("grains.get", args!["id"]), Ok("pi".into()));
    assert_eq!(device.call("test.echo", args![1]), Ok("mine".into()));
    assert_eq!(device.call("test.ping", args![]), Ok(true.into()));
}

#[test]
fn a_state_knows_of_a_test_run_and_calls_other_states() {
    let module = r#"
def on(name, **kwargs):
    ret = __states__["mock.present"](name, **kwargs)
    ret.update(result=None if __opts__["test"] else True, changes={__env__: kwargs["__id__"]})
    return ret

def odd(name):
    return {"result": "yes"}
"#;
    let device = Device::with(&[("_states/lamp.py", module)]);
    let report = device.state("lamp.on", true, args![; name = "porch"]).unwrap();
    assert_eq!((report.result, &*report.comment), (None, "porch in a test run: true"));
    assert_eq!(report.changes, map! { "base" => "the-id" });
    assert_eq!(device.state("lamp.on", false, args![; name = "porch"]).unwrap().result, Some(true));
    assert!(
        device
            .state("lamp.odd", false, args![; name = "x"])
            .unwrap_err()
            .contains("needs a result")
    );
}

#[test]
fn custom_grains_lie_between_the_core_and_the_configured_ones() {
    let module = "def broken():\n    raise OSError\ndef ours(grains):\n    \
        return {'os': 'Kiosk', 'floor': 1, 'twin': grains['id']}";
    let mut device = Device::with(&[("_grains/ours.py", module)]);
    device.config.set(key::grains, map! { "floor" => 2 });
    let wanted = map! { "os" => "Kiosk", "floor" => 2, "twin" => "pi" };
    assert_eq!(device.call("grains.item", args!["os", "floor", "twin"]), Ok(wanted.into()));
}

#[test]
fn a_py_file_renders_to_what_run_returns() {
    let source = "#!py\ndef run():\n    return {sls: [grains['id'], __pillar__['site'], __env__]}";
    let context = map! { "sls" => "web", "saltenv" => "base" };
    let device = Device::with(&[]);
    let rendered = device.job().render_python(source, "web.sls", &context);
    assert_eq!(rendered, Ok(map! { "web" => vec!["pi", "north", "base"] }.into()));
    let fault = device.job().render_python("#!py\nnope", "web.sls", &Map::new()).unwrap_err();
    assert!(fault.message.starts_with("web.sls:2: NameError"), "{fault}");
}

#[test]
fn a_beacon_is_validated_and_remembers_between_rounds() {
    let module = "def validate(config):\n    return bool(config), 'it is empty'\n\
        def beacon(config):\n    __context__['n'] = __context__.get('n', 0) + 1\n    return [{'n': __context__['n']}]";
    let device = Device::with(&[("_beacons/door.py", module)]);
    let job = device.job();
    for round in [1, 2] {
        assert_eq!(
            run_beacon(&job, "door", &vec![0].into()),
            Ok(vec![map! { "n" => round }].into())
        );
    }
    assert!(run_beacon(&job, "door", &Value::Null).unwrap_err().message.ends_with("it is empty"));
}

#[test]
fn a_runner_calls_other_runners() {
    let module =
        "import salt.client\ndef up():\n    return salt.client.LocalClient().cmd('*', 'test.ping')";
    let device = Device::with(&[("_runners/fleet.py", module)]);
    let job = device.job();
    pinch_custom::sync(&job, &[pinch_custom::Kind::Runners], &["base".into()]).unwrap();
    let runners = |name: &str, _| Ok(Returned { value: name.into(), retcode: 0 });
    assert_eq!(
        run_runner(&job, "fleet.up", args![], &runners).unwrap().value,
        "salt.execute".into()
    );
}

#[test]
fn a_driver_is_initialised_with_its_own_options() {
    let module = "D = {}\ndef init(opts):\n    D.update(opts['proxy'])\ndef port():\n    return D['port']\n\
        def grains():\n    return {'port': __proxy__['meter.port']()}";
    let mut device = Device::with(&[("_proxy/meter.py", module)]);
    device.config.set(key::proxy, map! { "proxytype" => "meter", "port" => 502 });
    let grains = Proxy::new(device.job()).unwrap().call("meter.grains", args![]);
    assert_eq!(grains, Ok(map! { "port" => 502 }.into()));
}

#[test]
fn a_function_that_depends_on_what_is_missing_is_left_out() {
    let source = "import os\nfrom salt.utils.decorators import depends\n\
        @depends('os', True)\ndef met(): return 1\n\
        @depends('gpiozero')\ndef unmet(): return 2\n\
        @depends(False, fallback_function=met)\ndef replaced(): return 3\n";
    let device = Device::with(&[("_modules/needs.py", source)]);
    assert_eq!(device.call("needs.met", args![]), Ok(1.into()));
    assert!(device.call("needs.unmet", args![]).unwrap_err().contains("is not available"));
    assert_eq!(device.call("needs.replaced", args![]), Ok(1.into()));
}

#[test]
fn more_of_salts_imports_work_without_salt() {
    let module = r#"
import salt.utils.jid, salt.utils.network as net
from salt._compat import ipaddress
from salt.modules import cmdmod, test
from salt.serializers import yaml
from salt.utils.dictdiffer import deep_diff, recursive_diff

def all():
    old, new = {"a": {"b": 1, "c": 2}, "gone": 1}, {"a": {"b": 1, "c": 3}, "d": 4}
    diff = recursive_diff(old, new, ignore_missing_keys=False)
    return repr([
        diff.new_values, diff.added(), diff.removed(), diff.changed(), deep_diff(old, new),
        net.get_net_size("255.255.240.0"), net.in_subnet("10.0.0.0/8", "10.1.2.3"), net.is_ip("x"),
        salt.utils.jid.is_jid(salt.utils.jid.gen_jid({})), str(ipaddress.ip_address(1)),
        yaml.serialize({"a": [1]}), yaml.deserialize("a: 1"), test.echo("hi"),
        cmdmod._run_quiet("echo ran"),
    ])
"#;
    let wanted = "[{'a': {'c': 3}, 'd': 4, 'gone': '<_null_>'}, ['d'], ['gone'], ['a.c'], \
        {'old': {'a': {'c': 2}, 'gone': 1}, 'new': {'a': {'c': 3}, 'd': 4}}, 20, True, False, \
        True, '0.0.0.1', 'a: [1]', {'a': 1}, 'hi', 'ran']";
    let device = Device::with(&[("_modules/uses.py", module)]);
    assert_eq!(device.call("uses.all", args![]), Ok(wanted.into()));
}

#[test]
fn a_module_gives_templates_filters_and_tests_before_it_is_called() {
    let module = "from salt.utils.decorators.jinja import jinja_filter, jinja_test\n\
                  @jinja_filter('shout')\ndef loud(text, end=''): return text.upper() + end\n\
                  @jinja_test()\ndef short(text): return len(text) < 3\n";
    let device = Device::with(&[("_modules/lamp.py", module)]);
    assert_eq!(device.call("jinja_filter.shout", args!["hi"; end = "!"]), Ok("HI!".into()));
    assert_eq!(device.call("jinja_test.short", args!["hi"]), Ok(true.into()));
    assert!(!device.job().has_function("jinja_filter.short"));
}

#[test]
fn a_missing_function_names_the_bridge_and_a_broken_bridge_says_why() {
    let mut device = Device::with(&[]);
    assert!(device.call("lvm.version", args![]).unwrap_err().contains("salt_python"));
    device.config.set(pinch_config::key::salt_python, "/no/such/python");
    assert!(device.call("lvm.version", args![]).unwrap_err().contains("/no/such/python"));
    assert_eq!(device.call("test.ping", args![]), Ok(true.into()));
}
