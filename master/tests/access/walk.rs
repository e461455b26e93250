//! Walks every route, runner and option on real processes: as no one, as a viewer, and as users who
//! are limited to one label. Whatever is new must state its permission, or this fails.
//!
//! `web1` has the label, and `vault` has not. No answer to a limited user may name `vault` unasked,
//! and no answer to anyone may hold a word that begins with `hush`.

use std::process::Command;

use pinch_client::request::JobRequest;
use pinch_master::api::{Needs, Route, routes};
use pinch_master::operations::permissions::{Need, RUNNERS, SETTINGS, Setting, family_of};
use pinch_runtime::{Declaration, ParamKind};
use pinch_tests::api::{PASSWORD, Reply, Site};
use pinch_tests::{Fleet, Json, Process, binary, json};

#[derive(Clone, Copy, Debug, PartialEq)]
enum User {
    NoOne,
    Viewer,
    /// `role:operator` on the label.
    Operator,
    /// Every function on the label, and every module on the master but `salt`.
    Local,
}

const USERS: [User; 4] = [User::NoOne, User::Viewer, User::Operator, User::Local];

impl User {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn may_call(self, runner: &str) -> bool {
        match (self, need(runner)) {
            (Self::NoOne, _) => false,
            (_, Need::View) | (Self::Operator | Self::Local, Need::Operate) => true,
            (Self::Local, Need::Grant) => !runner.starts_with("salt."),
            _ => false,
        }
    }

    fn is_limited(self) -> bool {
        self != Self::Viewer
    }
}

fn need(runner: &str) -> Need {
    let stated = RUNNERS.iter().find(|(name, _)| *name == runner);
    stated.unwrap_or_else(|| panic!("state what {runner} needs, in operations/permissions.rs")).1
}

fn runners() -> Vec<&'static Declaration> {
    let hosted = pinch_orchestrate::RUNNERS.functions().map(|it| &it.declaration);
    pinch_master::coordinator::runners().chain(hosted).collect()
}

struct Walk {
    site: Site,
    /// The owner's: one that has run on `vault` alone, and one that waits for it to be resumed.
    jids: [String; 2],
}

impl Walk {
    fn start() -> Self {
        let modules =
            runners().into_iter().map(|it| format!("@{}", it.name.split('.').next().unwrap()));
        let mut local = Vec::from_iter(modules.filter(|module| module != "@salt").map(Json::from));
        local.push(json!({"N@site:north": [".*"]}));
        let grants = json!({"viewer": ["role:viewer"], "operator": [{"N@site:north": ["role:operator"]}], "local": local});
        let master = json!({
            "external_auth": {"sharedsecret": grants},
            "nodegroups": {"safe": "vault"},
            "db": {"pass": "hush-config"},
        });
        let plan = Fleet::plan()
            .agents(&["web1", "vault"])
            .file("pillar/top.sls", "base: {vault: [keys]}")
            .file("pillar/keys.sls", "key: hush-pillar")
            .file("srv/app.sls", "x:\n  cmd.run:\n    - name: echo {{ pillar.key }}; false");
        let site = Site::start(plan, json!({}), master);
        let fleet = &site.fleet;
        fleet.runner(&["label.set", "web1", "site=north"]);
        fleet.runner(&["label.set", "vault", "site=south"]);
        fleet.runner(&["release.create", "r1"]);
        fleet.pinch(&["vault", "mine.send", "test.ping"]).expect(0, &[]);
        fleet
            .pinch(&["--release", "r1", "vault", "state.apply", "app"])
            .expect(1, &["hush-pillar"]);
        fleet.run("pinch-shell", &["vault", "--", "echo", "hush-shell"]).expect(0, &[]);
        let finished = fleet.submit(&["vault", "cmd.run", "echo hush-return; false"]);
        fleet.wait_outcomes(&finished);
        let open = fleet.submit(&[
            "-b",
            "1",
            "-L",
            "vault",
            "cmd.run",
            "while [ -e @ROOT@ ]; do sleep 1; done # hush",
        ]);
        fleet.runner(&["rollout.pause", &open]);
        fleet.runner(&["fleet.hold", "vault", "reason=visit", "until=1d"]);
        fleet.runner(&["budget.set", "vault", "cap=1GB"]);
        Self { site, jids: [finished, open] }
    }

    /// All of `vault` that the walk must not change.
    fn vault(&self) -> Json {
        let fleet = &self.site.fleet;
        let status = fleet.runner(&["fleet.status", "vault"])["vault"].take();
        let open = fleet.runner(&["rollout.show", &self.jids[1]])["state"].take();
        let changing = ["cmd.*", "state.*"].map(|it| fleet.runner(&["fleet.history", "vault", it]));
        let releases = fleet.runner(&["release.list"]);
        json!([
            status["labels"],
            status["held"],
            status["data_cap"],
            status["release"],
            status["online"],
            open,
            changing,
            releases
        ])
    }

    fn token(&self, user: User) -> String {
        if user == User::NoOne { "no-such-token".into() } else { self.site.log_in(&user.name()) }
    }

    #[track_caller]
    fn check_silence(&self, user: User, asked: &str, answer: &str) {
        assert!(!answer.contains("hush"), "{user:?} {asked}: {answer:.2000}");
        let may_name = asked.contains("vault") || !user.is_limited();
        assert!(may_name || !answer.contains("vault"), "{user:?} {asked}: {answer:.2000}");
    }

    #[track_caller]
    fn check(&self, user: User, asked: &str, reply: &Reply, is_allowed: bool) {
        self.check_silence(user, asked, &reply.text);
        let is_refused = [401, 403].contains(&reply.status);
        assert_eq!(
            !is_refused, is_allowed,
            "{user:?} {asked}: {} {:.300}",
            reply.status, reply.text
        );
    }

    fn lowstate(&self, runner: &Declaration, target: &str, jid: &str) -> Json {
        let mut named = json!({});
        for param in runner.params.iter().filter(|it| it.kind == ParamKind::One) {
            named[param.name] = match param.name {
                "match" if runner.name.ends_with("_dict") => json!({"minions": ["vault"]}),
                "tgt" | "match" | "id" | "minion" => target.into(),
                "jid" => jid.into(),
                "detail" | "show_ip" | "missing" | "paths" => true.into(),
                "count" if runner.name == "state.event" => 0.into(),
                "s_time" => 0.into(),
                "since" => json!("0"),
                _ if !param.default.is_empty() => continue,
                "count" => 99.into(),
                "fun" => "test.ping".into(),
                "until" => "1h".into(),
                _ => "r1".into(),
            };
        }
        json!({"client": family_of(runner.name), "fun": runner.name, "kwarg": named})
    }

    fn runners(&self, user: User, token: &str) {
        for runner in runners() {
            let takes = |names: &[&str]| runner.params.iter().any(|it| names.contains(&it.name));
            let mut calls = vec![self.lowstate(runner, "vault", &self.jids[1])];
            calls.extend(takes(&["jid"]).then(|| self.lowstate(runner, "vault", &self.jids[0])));
            if takes(&["tgt", "match"])
                && (need(runner.name) == Need::View || runner.name == "cache.pillar")
            {
                calls.push(self.lowstate(runner, "*", ""));
            }
            for call in calls {
                let is_allowed = user.may_call(runner.name) && runner.name != "pillar.show_pillar";
                self.check(
                    user,
                    &call.to_string(),
                    &self.site.ask(token, "POST", "/", call),
                    is_allowed,
                );
            }
        }
    }

    fn options(&self, user: User, token: &str) {
        for name in JobRequest::settings() {
            let stated = SETTINGS.iter().find(|(key, _)| *key == name);
            let setting = stated
                .unwrap_or_else(|| panic!("state what {name} needs, in operations/permissions.rs"))
                .1;
            let mut job =
                json!({"target": "web1", "function": "test.ping", "batch": 1, "canary": 1});
            job[name] = match name {
                "tgt" | "tgt_type" | "delimiter" => continue,
                "health_check" | "ret" | "site_label" => "true".into(),
                "canary_pause" | "failhard" => true.into(),
                "canary_target" => "*".into(),
                "metadata" => json!({}),
                "release" => "r1".into(),
                "window" => "00:00-23:59".into(),
                _ => 1.into(),
            };
            let is_allowed = match setting {
                Setting::Free => user != User::NoOne,
                Setting::Shell => user == User::Local,
                Setting::Privilege(_) => false,
            };
            self.check(
                user,
                &job.to_string(),
                &self.site.ask(token, "POST", "/api/v1/jobs", job.clone()),
                is_allowed,
            );
            job["target"] = "*".into();
            let reply = self.site.ask(token, "POST", "/api/v1/jobs", job.clone());
            // An option that needs another is turned down before anyone is asked.
            if ![400, 409].contains(&reply.status) {
                self.check(user, &job.to_string(), &reply, is_allowed && !user.is_limited());
            }
        }
    }

    /// Each route is asked about `vault`, and for a command on it wherever it takes one.
    fn route(&self, user: User, Route { method, path, needs, .. }: Route) {
        let token = self.token(user);
        let filled =
            [("{id}", "vault"), ("{jid}", &self.jids[0]), ("{name}", "r1"), ("{token}", &token)];
        let url =
            filled.iter().fold(path.to_owned(), |path, (part, value)| path.replace(part, value));
        let mut url = url.replace("...", "").replace(['{', '}'], "");
        // The events of its own calls hold what it has asked for.
        url += if path == "/console/automation" { "?tag=salt/job" } else { "" };
        let mut body = match path {
            _ if method == "GET" || method == "DELETE" => Json::Null,
            "/api/v1/jobs" | "/api/v1/rollouts" => {
                json!({"target": "vault", "function": "cmd.run", "batch": 1})
            }
            "/api/v1/releases" => json!({"name": "r2"}),
            _ if method == "PUT" => json!({"value": "north"}),
            _ if path.starts_with("/api/") => Json::Null,
            _ => json!({"client": "local", "tgt": "vault", "fun": "cmd.run", "mid": "vault"}),
        };
        if needs == Needs::Credentials && method == "POST" {
            let password = if user == User::NoOne { "" } else { PASSWORD };
            let credentials =
                json!({"eauth": "sharedsecret", "username": user.name(), "password": password});
            body.as_object_mut().unwrap().extend(credentials.as_object().unwrap().clone());
        }
        let is_allowed = match (needs, path) {
            (Needs::Nothing, "/login") => return,
            (Needs::Nothing, _) => true,
            // Without a provider there is no such route.
            (Needs::Credentials, "/oidc/callback") => true,
            _ if user == User::NoOne => false,
            (Needs::Login, "/events") => return drop(self.site.events(&token)),
            (Needs::Login, _)
            | (Needs::Credentials, "/login" | "/token")
            | (Needs::Grants, "/commands") => true,
            (Needs::Credentials | Needs::Grants, _) => false,
            (Needs::Function(_) | Needs::Metrics, _) => !user.is_limited(),
            (Needs::Runner(runner), _) => user.may_call(runner),
            (Needs::Hook, _) => user == User::Local,
        };
        self.check(
            user,
            &format!("{method} {url}"),
            &self.site.ask(&token, method, &url, body),
            is_allowed,
        );
    }

    /// The commands' flags that are requests of their own.
    fn commands(&self, user: User, token: &str) {
        let fleet = &self.site.fleet;
        for (words, is_allowed) in [
            (&["pinch", "--preview-target", "*"][..], user != User::NoOne),
            (&["pinch-cp", "*", "srv/app.sls", "/nowhere/a"], false),
            (&["pinch-cp", "--pull", "web1", "/etc/hostname", "scratch"], false),
            (&["pinch-shell", "web1", "--", "true"], false),
            (&["pinch-key", "--create-token"], false),
        ] {
            let mut command = Command::new(binary(words[0]));
            command.args(&words[1..]).current_dir(fleet.root()).env("HOME", fleet.path("scratch"));
            command.env("PINCH_URL", self.site.url("/")).env("PINCH_TOKEN", token);
            let ran = Process::start(command, &fleet.scratch_path("laptop")).wait();
            self.check_silence(user, &words.join(" "), &ran.to_string());
            let is_refused = ran.code != 0
                && (user == User::NoOne || ran.to_string().contains("Authorization error"));
            assert_eq!(!is_refused, is_allowed, "{user:?} {words:?}: {ran}");
        }
    }

    fn events(&self, user: User, token: &str) {
        let mut since = json!(0);
        loop {
            let page = self
                .site
                .call(token, json!({"client": "runner", "fun": "event.read", "since": since}));
            let events = page["events"].as_array().unwrap();
            // Its own calls hold what it has asked for.
            for event in events.iter().filter(|event| event["data"]["user"] != user.name()) {
                self.check_silence(user, "events", &event.to_string());
            }
            if events.iter().all(|event| event["data"]["fun"] == "runner.event.read") {
                return;
            }
            since = page["position"].clone();
        }
    }
}

#[test]
fn every_route_runner_and_option_has_a_stated_permission_and_keeps_to_it() {
    let runners = runners();
    for (name, _) in RUNNERS {
        assert!(
            runners.iter().any(|it| it.name == *name),
            "{name} has a permission and does not exist"
        );
    }
    let walk = Walk::start();
    let before = walk.vault();
    for user in USERS {
        let token = walk.token(user);
        walk.runners(user, &token);
        walk.options(user, &token);
        routes().for_each(|route| walk.route(user, route));
        walk.commands(user, &token);
        if user != User::NoOne {
            walk.events(user, &token);
        }
        assert_eq!(walk.vault(), before, "{user:?}");
    }
}
