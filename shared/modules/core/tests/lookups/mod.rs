//! Processes, sockets, names and values that are kept elsewhere.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use pinch_runtime::{Step, args, process};
use pinch_value::{Value, map};

use super::{Device, call};

/// A shell that waits for its input, with `word` in its command line.
fn waiting_shell(word: &str) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", "echo; read x", word]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = shell.spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

#[test]
fn a_process_is_found_described_and_ended() {
    let word = format!("a (waiter) of {}", std::process::id());
    let mut child = waiting_shell(&word);
    let pids = Value::from(vec![child.id()]);
    assert_eq!(call("ps.pgrep", args![&word; full = true]), pids);
    assert_eq!(call("ps.pgrep", args![&word]), Value::Null);
    assert_eq!(call("ps.pgrep", args![&word; full = true, user = "no such user"]), Value::Null);
    let about = call("ps.proc_info", args![child.id(), vec!["ppid", "name"]]);
    assert_eq!(about, map! { "ppid" => std::process::id(), "name" => "sh" }.into());

    let (cx, low) = (&Device::new().job(), &map! {});
    let step = Step { cx, id: "", sls: "", saltenv: "base", test: false, low };
    let report = step.run_state("process.absent", args![; name = &word]).unwrap();
    assert_eq!((report.result, report.changes), (Some(true), map! { "killed" => pids }));
    assert!(step.run_state("process.absent", args![; name = &word]).unwrap().changes.is_empty());
    assert!(!child.wait().unwrap().success());
}

#[test]
fn a_signal_is_never_sent_to_everything() {
    let job = Device::new().job();
    // Signal 0 only asks, so nothing would be harmed if a refusal were missing.
    assert!(job.call("ps.pkill", args![""; signal = 0]).is_err());
    assert!(job.call("ps.kill_pid", args![0, 0]).is_err());
    assert!(job.call("ps.kill_pid", args![-1, 0]).is_err());
    assert_eq!(call("ps.kill_pid", args![std::process::id(), 0]), true.into());
}

#[test]
fn the_machines_figures_agree_with_one_another() {
    let number = |value: &Value, key| value.get(key).and_then(Value::as_float).unwrap();
    let memory = call("ps.virtual_memory", args![]);
    assert_eq!(number(&memory, "used") + number(&memory, "available"), number(&memory, "total"));
    let mebibytes = call("grains.get", args!["mem_total"]).as_float();
    assert_eq!(mebibytes, Some((number(&memory, "total") / 1_048_576.0).floor()));
    let each = call("ps.cpu_percent", args![0.02, true]);
    assert_eq!(call("ps.num_cpus", args![]), each.as_list().unwrap().len().into());
    assert!(number(&call("ps.disk_usage", args!["/"]), "total") > 0.0);
    assert!(number(&call("ps.network_io_counters", args!["lo"]), "errin") >= 0.0);
    assert_eq!(call("ps.network_io_counters", args!["absent0"]), false.into());
    let top = call("ps.top", args![2, 0]);
    let booted = call("ps.boot_time", args![]).as_float().unwrap();
    assert!(number(&top.as_list().unwrap()[0], "create_time") >= booted);
}

#[test]
fn netstat_names_the_owner_of_a_socket() {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let all = call("network.netstat", args![]);
    for (protocol, address, state) in
        [("tcp", tcp.local_addr(), Some("LISTEN")), ("udp", udp.local_addr(), None)]
    {
        let address = address.unwrap().to_string();
        let mut sockets = all.as_list().unwrap().iter().filter_map(Value::as_map);
        let is_ours = |it: &&pinch_value::Map| {
            (it.str("proto"), it.str("local-address")) == (Some(protocol), Some(&address))
        };
        let found = sockets.find(is_ours).unwrap();
        assert_eq!((found.str("state"), found.str("remote-address")), (state, Some("0.0.0.0:*")));
        assert!(found.str("program").unwrap().starts_with(&format!("{}/", std::process::id())));
    }
}

#[test]
fn digs_answers_are_followed_and_sifted() {
    let device = Device::new();
    let script = r#"#!/bin/sh
case "$3 $5" in
'www A') printf 'web.example.\n192.0.2.1\n' ;;
'mail. A') echo 192.0.2.25 ;;
'example MX') echo '10 mail.' ;;
'example TXT') printf '"other"\n"v=spf1 ip4:192.0.2.0/24 inc" "lude:more -all"\n' ;;
'more TXT') echo '"v=spf1 +ip6:2001:db8::/32"' ;;
'circle TXT') echo '"v=spf1 redirect=circle"' ;;
'down A') echo ';; no servers could be reached'; exit 9 ;;
esac"#;
    let program = device.root.path().join("dig");
    fs::write(&program, script).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let job = device.job();
    process::set_variable(&job, "PATH", device.root.path().to_str());
    for (function, args, wanted) in [
        ("dig.A", args!["www"], "['192.0.2.1']"),
        ("dnsutil.A", args!["www"], "['192.0.2.1']"),
        ("dig.A", args!["down"], "[]"),
        ("dig.MX", args!["example"], "[['10', 'mail.']]"),
        ("dnsutil.MX", args!["example"; resolve = true], "[['10', '192.0.2.25']]"),
        ("dig.SPF", args!["example"], "['192.0.2.0/24', '2001:db8::/32']"),
    ] {
        assert_eq!(job.call(function, args).unwrap().to_string(), wanted, "{function}");
    }
    assert!(job.call("dig.SPF", args!["circle"]).unwrap_err().message.contains("lookups"));

    fs::remove_file(program).unwrap();
    assert_eq!(job.call("dnsutil.A", args!["127.0.0.1"]).unwrap(), vec!["127.0.0.1"].into());
}

#[test]
fn config_get_follows_an_sdb_uri_unless_a_grain_holds_it() {
    let mut device = Device::new();
    let files = ["one", "absent", "two"].map(|name| device.root.path().join(name));
    fs::write(&files[0], "wifi: {psk: old, ssid: lobby}").unwrap();
    fs::write(&files[2], "\u{feff}wifi: {psk: new}\r\n").unwrap();
    let mut settings = device.config.map().clone();
    settings.extend(map! {
        "osenv" => map! { "driver" => "env" },
        "kept" => map! { "driver" => "yaml", "files" => files.iter().map(|it| &**it).collect::<Value>() },
        "psk" => "sdb://kept/wifi:psk",
        "grains" => map! { "site" => "sdb://kept/wifi:psk" },
    });
    device.config = settings.into();
    let job = device.job();
    job.set_pillar(map! { "token" => "sdb://osenv/TOKEN" });
    process::set_variable(&job, "TOKEN", Some("t0"));
    for (function, key, wanted) in [
        ("config.get", "psk", "new"),
        ("config.get", "token", "t0"),
        ("config.get", "site", "sdb://kept/wifi:psk"),
        ("sdb.get", "sdb://kept/wifi:ssid", "lobby"),
        ("sdb.get", "sdb://kept/none", "None"),
        ("sdb.get", "sdb://unknown/x", "sdb://unknown/x"),
    ] {
        assert_eq!(job.call(function, args![key]).unwrap().to_string(), wanted, "{key}");
    }
    let merged = job.call("config.get", args!["site"; merge = "recurse"]).unwrap();
    assert_eq!(merged, "sdb://kept/wifi:psk".into());
    assert!(job.call("sdb.get", args!["sdb://unknown/x"; strict = true]).is_err());
}
