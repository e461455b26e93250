use pinch_runtime::args;

use crate::System;

#[test]
fn openrc_starts_stops_and_enables() {
    let system = System::with(&["rc-service", "rc-update"]);
    system.link("etc/init.d/sshd", "apt-get");
    system.converge("service.running", args!["sshd"; enable = true]);
    assert!(
        system.path("started-sshd").exists()
            && system.path("etc/runlevels/default/sshd").is_symlink()
    );
    system.run("service.mod_watch", args!["sshd"; reload = true], false);
    assert!(system.read("log").contains("rc-service sshd reload\n"));
    system.converge("service.dead", args!["sshd"; enable = false]);
    assert!(
        !system.path("started-sshd").exists()
            && !system.path("etc/runlevels/default/sshd").is_symlink()
    );
}

#[test]
fn a_service_that_openrc_calls_crashed_is_started_or_stopped() {
    let system = System::with(&["rc-service"]);
    system.link("etc/init.d/app", "apt-get");
    for (state, runs) in [("service.running", true), ("service.dead", false)] {
        system.write("started-app", "");
        system.write("crashed-app", "");
        system.converge(state, args!["app"]);
        assert!(
            system.path("started-app").exists() == runs && !system.path("crashed-app").exists()
        );
    }
}

#[test]
fn a_script_that_answers_with_its_help_is_not_believed() {
    let system = System::with(&[]);
    system.script(
        "etc/init.d/app",
        "case $1 in start | stop | restart) echo $1 >>log ;; *) echo Syntax: $0 '[command]' ;; esac",
    );
    assert_eq!(system.cx.call("service.status", args!["app"]), Ok(false.into()));
    for state in ["service.running", "service.dead"] {
        assert!(system.run(state, args!["app"], false).comment.contains("'sig'"));
    }
    system.cx.call("service.force_reload", args!["app"]).unwrap();
    assert!(system.cx.call("service.reload", args!["app"]).is_err());
    assert_eq!(system.read("log"), "start\nstop\nrestart\n");
    system.write("proc/7/comm", "app\n");
    assert!(system.run("service.running", args!["app"], false).changes.is_empty());
}

#[test]
fn a_procd_service_without_its_daemon_is_not_running() {
    let system = System::with(&[]);
    for (remark, runs) in [("", true), ("procd_open_instance", false)] {
        system.script("etc/init.d/app", &format!("echo active with no instances # {remark}"));
        assert_eq!(system.cx.call("service.status", args!["app"]), Ok(runs.into()));
    }
}
