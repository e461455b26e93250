//! Returns and arguments of every size, and readers that stall.

use std::fs;
use std::process::Stdio;

use pinch_tests::{Fleet, Ran, Work, json, wait_until};

const MIB: u64 = 1 << 20;

/// Writes text that compresses poorly, and gives it with the command that prints it.
fn noise(fleet: &Fleet, bytes: u64) -> (String, String) {
    let mut random = fastrand::Rng::with_seed(bytes);
    let text: String = (0..bytes).map(|_| random.alphanumeric()).collect();
    let path = fleet.scratch_path("noise");
    fs::write(&path, &text).unwrap();
    (text, format!("cat {}", path.display()))
}

/// A marked text as its head, the count of dropped bytes, and its tail.
fn split_at_gap(text: &str) -> (&str, usize, &str) {
    let (head, rest) = text.split_once("\n[pinch: ").expect("there is a gap");
    let (dropped, tail) = rest.split_once(" bytes of output dropped]\n").unwrap();
    (head, dropped.parse().unwrap(), tail)
}

#[test]
fn a_return_larger_than_the_outbox_resumes_after_a_cut_in_flat_memory() {
    let mut fleet = Fleet::plan().agent("pi", json!({"outbox_size": "4MiB"})).relayed().start();
    let (text, command) = noise(&fleet, 24 * MIB);
    let before = fleet.agent("pi").memory("RssAnon");
    fleet.relay().cut_after_up(22 * MIB);
    let ran = fleet.job(&["pi", "cmd.run", &command]).expect(0, &[]);
    assert!(ran.json()["pi"] == text, "the return is damaged");
    assert_eq!(fleet.relay().cuts(), 1);
    assert!(fleet.relay().up() < 27 * MIB, "{} bytes were sent", fleet.relay().up());
    assert!(fleet.agent("pi").memory("RssAnon") < before + MIB);
}

#[test]
fn a_return_resumes_from_its_offset_after_the_master_is_killed() {
    let mut fleet = Fleet::plan().agents(&["pi"]).relayed().start();
    let ((text, command), work) = (noise(&fleet, 4 * MIB), Work::gated(&fleet));
    let jid = fleet.submit(&["pi", "cmd.run", &format!("{command}; {}", work.command)]);
    let folder = fleet.path("master/state/returns");
    let durable_bytes = || {
        if let Some(database) = &fleet.database {
            return database.sql("SELECT length FROM blobs").parse().ok();
        }
        let head = fs::read(fs::read_dir(&folder).ok()?.next()?.ok()?.path()).ok()?;
        Some(u64::from_le_bytes(head.get(16..24)?.try_into().ok()?))
    };
    wait_until("most of it to be stored", || durable_bytes() > Some(3 * MIB));
    fleet.master().kill_tree();
    fleet.start_master();
    work.release();
    assert!(fleet.wait_return(&jid, "pi") == text + "done", "the return is damaged");
    assert!(fleet.relay().up() < 6 * MIB, "{} bytes were sent", fleet.relay().up());
}

#[test]
fn output_past_the_limit_keeps_head_tail_count_and_exit_code() {
    let fleet = Fleet::plan().agent("pi", json!({"max_return_size": "1MiB"})).start();
    let ran =
        fleet.job(&["pi", "cmd.run_all", "echo head; yes | head -c 8000000; printf tail; exit 7"]);
    let returned = &ran.json()["pi"];
    let (head, dropped, tail) = split_at_gap(returned["stdout"].as_str().unwrap());
    assert!(head.starts_with("head\ny") && tail.ends_with("y\ntail") && head.len() as u64 <= MIB);
    assert_eq!((head.len() + dropped + tail.len(), &returned["retcode"]), (8_000_009, &json!(7)));
}

#[test]
fn with_the_link_down_and_the_outbox_full_a_job_goes_on_and_reports_the_gap() {
    let config = json!({"outbox_size": "1MiB", "outbox_grace": 0.1});
    let fleet = Fleet::plan().agent("pi", config).relayed().start();
    let ((text, command), work) = (noise(&fleet, 4 * MIB), Work::gated(&fleet));
    let jid = fleet.submit(&[
        "pi",
        "cmd.run",
        &format!("{} >/dev/null; {command}; touch @ROOT@/ended", work.command),
    ]);
    work.wait_started(1);
    fleet.relay().block(true);
    work.release();
    wait_until("the job to end", || fleet.path("ended").exists());
    fleet.relay().block(false);
    let returned = fleet.wait_return(&jid, "pi");
    let (head, dropped, tail) = split_at_gap(returned.as_str().unwrap());
    assert!(text.starts_with(head) && text.ends_with(tail));
    assert_eq!(head.len() + dropped + tail.len(), text.len());
}

/// Applies `steps` with the link down and the least of spools, and gives the run as it is reported.
fn run_cut_off(steps: impl Fn(&Fleet) -> String) -> Ran {
    let config = json!({"outbox_size": "256KiB", "outbox_grace": 0.1});
    let mut fleet = Fleet::plan().agent("pi", config).relayed().start();
    let (work, steps) = (Work::gated(&fleet), steps(&fleet));
    let (first, last) = (format!("{}: cmd.run", work.command), "@ROOT@/ended: file.touch");
    fleet.write("srv/main.sls", &format!("{first}\n{steps}\n{last}\n"));
    let jid = fleet.submit(&["-t", "300", "pi", "state.apply", "main"]);
    work.wait_started(1);
    fleet.relay().block(true);
    work.release();
    wait_until("the last step", || fleet.path("ended").exists());
    let agent = fleet.path("pi/state/outbox");
    assert!(
        fs::read_dir(agent).unwrap().flatten().all(|it| it.metadata().unwrap().len() < MIB / 3)
    );
    wait_until("the worker to end", || fleet.agent("pi").tree().len() == 1);
    fleet.relay().block(false);
    fleet.run("pinch-run", &["--out=json", "rollout.attach", &jid])
}

#[test]
fn a_state_run_with_no_room_for_its_output_goes_on_and_keeps_the_result_of_every_step() {
    let ran = run_cut_off(|fleet| {
        let (_, command) = noise(fleet, MIB);
        (0..3).map(|n| format!("s{n}: {{cmd.run: [name: {command}]}}\n")).collect()
    });
    let run = ran.expect(0, &["are shortened"]).json();
    let steps = run["pi"].as_object().unwrap();
    assert!(steps.len() == 5 && steps.values().all(|step| step["result"] == true));
    for step in steps.values().filter(|step| step["__id__"].as_str().unwrap().len() == 2) {
        let (head, dropped, tail) = split_at_gap(step["changes"]["stdout"].as_str().unwrap());
        assert_eq!((head.len() + dropped + tail.len()) as u64, MIB);
    }
}

#[test]
fn a_return_that_does_not_fit_even_when_shortened_is_cut_and_is_no_success() {
    let ran = run_cut_off(|fleet| {
        let (text, _) = noise(fleet, MIB / 2);
        let lines: Vec<_> = text.as_bytes().chunks(400).map(String::from_utf8_lossy).collect();
        format!("many: {{module.run: [test.arg: [{}]]}}", json!(lines))
    });
    ran.expect(1, &["ran to its end with code 0", "bytes of its return are dropped"]).json();
}

#[test]
fn every_byte_value_can_be_recovered_from_the_json() {
    let fleet = Fleet::of(&["pi"]);
    fs::write(fleet.path("bytes"), (0..=255).collect::<Vec<u8>>()).unwrap();
    let ran = fleet.job(&["pi", "cmd.run", "cat @ROOT@/bytes"]).expect(0, &["\\udc80"]);
    let returned = pinch_value::json::parse(&ran.out).unwrap();
    assert_eq!(
        returned.get("pi").unwrap().as_bytes().unwrap(),
        fs::read(fleet.path("bytes")).unwrap()
    );
}

#[test]
fn arguments_span_many_frames() {
    let fleet = Fleet::of(&["pi"]);
    let words: Vec<_> = (1..=8).map(|n| format!("x{}", noise(&fleet, 100_000 + n).0)).collect();
    let args: Vec<_> =
        ["pi", "test.arg"].into_iter().chain(words.iter().map(String::as_str)).collect();
    assert!(fleet.job(&args).json()["pi"]["args"] == json!(words), "the arguments are damaged");
}

#[test]
fn a_command_that_stops_reading_costs_a_bounded_buffer_and_delays_nobody() {
    let mut fleet = Fleet::of(&["pi"]);
    let (text, command) = noise(&fleet, 40 * MIB);
    let before = fleet.master().memory("RssAnon");
    let mut stalled = fleet.command("pinch", "master", &["--out=txt", "pi", "cmd.run", &command]);
    let stalled = stalled.stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the job to end", || {
        fleet.runner(&["jobs.list_jobs"]) != json!({})
            && fleet.runner(&["jobs.active"]) == json!({})
    });
    assert_eq!(fleet.job(&["pi", "test.ping"]).json(), json!({"pi": true}));
    assert!(fleet.master().memory("RssAnon") < before + 24 * MIB);
    assert!(stalled.wait_with_output().unwrap().stdout == format!("pi: {text}\n").as_bytes());
}

#[test]
fn the_job_cache_keeps_to_its_size_and_keeps_what_is_unfinished() {
    let fleet = Fleet::plan().master(json!({"job_cache_size": "1MiB"})).agents(&["pi"]).start();
    let work = Work::gated(&fleet);
    let open = fleet.submit(&["pi", "cmd.run", &work.command]);
    let (_, command) = noise(&fleet, 400_000);
    for _ in 0..6 {
        fleet.pinch(&["--out=quiet", "pi", "cmd.run", &command]).expect(0, &[]);
    }
    let files = || match &fleet.database {
        Some(database) => database.sql("SELECT count(*) FROM blobs").parse().unwrap(),
        None => fs::read_dir(fleet.path("master/state/returns")).unwrap().count(),
    };
    wait_until("old returns to be removed", || files() == 2);
    assert_eq!(fleet.runner(&["jobs.list_jobs"]).as_object().unwrap().len(), 3);
    work.release();
    assert_eq!(fleet.wait_return(&open, "pi"), "done");
}

#[test]
fn a_job_can_be_found_and_ended_with_all_that_it_started() {
    let fleet = Fleet::of(&["pi"]);
    for function in ["saltutil.term_job", "saltutil.kill_job"] {
        let work = Work::new(
            &fleet,
            "trap '' TERM; touch $(dirname $WORK)/trapped; while [ -e $WORK ]; do sleep 0.1; done",
        );
        let _ = fs::remove_file(fleet.path("scratch/trapped"));
        let jid = fleet.submit(&["pi", "cmd.run", &work.command]);
        wait_until("the job to start", || fleet.path("scratch/trapped").exists());
        assert_eq!(fleet.job(&["pi", "saltutil.running"]).json()["pi"][0]["jid"], *jid);
        assert_eq!(fleet.runner(&["jobs.active"])[&jid]["Function"], "cmd.run");

        fleet.pinch(&["pi", function, &jid]).expect(0, &["sent to job"]);
        assert_eq!(fleet.wait_outcomes(&jid), json!({"failed": ["pi"]}));
        let mentions_work = |entry: fs::DirEntry| {
            fs::read(entry.path().join("cmdline"))
                .is_ok_and(|line| line.ends_with(format!("{}\0", &work.command[3..]).as_bytes()))
        };
        wait_until("its children to end", || {
            !fs::read_dir("/proc").unwrap().flatten().any(mentions_work)
        });
    }
}

#[test]
fn a_secret_in_an_argument_or_in_pillar_reaches_no_log() {
    let verbose = json!({"log_level": "trace"});
    let plan = Fleet::plan().master(verbose.clone()).agent("pi", verbose);
    let plan = plan.file("pillar/top.sls", "base: {'*': [s]}").file("pillar/s.sls", "key: hunter2");
    let state =
        "x:\n  cmd.run:\n    - name: echo {{ pillar.key }}; false\n    - output_loglevel: quiet";
    let fleet = plan.file("srv/s.sls", state).start();
    fleet.pinch(&["pi", "cmd.run", "false hunter2"]).expect(1, &[]);
    fleet.pinch(&["pi", "state.apply", "s"]).expect(1, &["hunter2"]);
    let wrong = fleet.pinch(&["pi", "cmd.run", "true", "timeout=hunter2"]).expect(1, &["timeout"]);
    for text in [fleet.log("master"), fleet.log("pi"), wrong.out] {
        assert!(!text.is_empty() && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn pinch_call_reaches_the_master_with_or_without_the_daemon() {
    let plan = Fleet::plan().agents(&["pi"]).file("pillar/top.sls", "base: {'*': [s]}");
    let mut fleet = plan.file("pillar/s.sls", "me: {{ grains.id }}").start();
    assert_eq!(
        fleet.call("pi", &["pillar.get", "me", "unmask=True"]).json(),
        json!({"local": "pi"})
    );
    fleet.kill_agent("pi");
    assert_eq!(
        fleet.call("pi", &["pillar.get", "me", "unmask=True"]).json(),
        json!({"local": "pi"})
    );
    fleet.master().kill_tree();
    fleet.call("pi", &["pillar.get", "me", "unmask=True"]).expect(1, &["no link to 127.0.0.1"]);
    assert_eq!(fleet.call("pi", &["test.ping"]).json(), json!({"local": true}));
}
