//! Whoever asks, and by whatever way, it is the policy that has the last word.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use pinch_client::request::{JobRequest, Target};
use pinch_config::{Config, key};
use pinch_master::access::Rules;
use pinch_master::coordinator::{Coordinator, Surroundings};
use pinch_master::events::Event;
use pinch_master::fleet::Pillars;
use pinch_master::fleet::keyring::Keyring;
use pinch_master::operations::{
    Action, Credential, Nested, Policy, Principal, RunRequest, Stage, Trace, Tree,
};
use pinch_master::reactor::Renderer;
use pinch_master::runtime::{Machine, Runtime, Task};
use pinch_master::store::blobs::Folders;
use pinch_master::store::sqlite::Database;
use pinch_master::store::{Backend, KeyState, RuleKey, Store, Write};
use pinch_proto::Epoch;
use pinch_proto::keys::{PublicKey, SecretKey};
use pinch_render::reactor::{self, Reaction};
use pinch_runtime::{Args, args};
use pinch_value::{Value, map};
use smol::{LocalExecutor, future};

const REFUSED: &str = "Authorization error occurred: not for you";

/// Lets `root` do anything and others all but touch `vault`, and notes what it is asked.
#[derive(Clone, Default)]
struct Guard(Rc<RefCell<Vec<String>>>);

impl Policy for Guard {
    fn authorise(
        &self,
        _: &Rules,
        principal: &Principal,
        action: &Action<'_>,
    ) -> Result<(), String> {
        self.0.borrow_mut().push(format!("{} {action}", principal.user));
        let is_guarded = match action {
            Action::Job { targets, .. } | Action::Match { targets } => {
                targets.iter().any(|id| id.as_str() == "vault")
            }
            Action::Run { function, .. } => function.starts_with("key.") || *function == "salt.cmd",
            _ => true,
        };
        if is_guarded && &*principal.user != "root" { Err("not for you".into()) } else { Ok(()) }
    }
}

/// Reacts to every event with a job on the vault, and with deleting its key.
struct Templates;

impl Renderer for Templates {
    fn render(
        &self,
        _: &str,
        events: &[Event],
        _: Credential,
    ) -> Task<Result<Vec<Vec<Reaction>>, String>> {
        let actions = [
            map! { "client" => "local", "fun" => "cmd.run", "tgt" => "v*" },
            map! { "client" => "wheel", "fun" => "key.delete", "arg" => vec!["vault"] },
        ];
        let reaction = |action| Reaction {
            source: "/r.sls".into(),
            name: "it".into(),
            action: Ok(reactor::Action::from_map(action)),
        };
        Box::pin(future::ready(Ok(vec![actions.map(reaction).to_vec(); events.len()])))
    }
}

fn with_master(test: impl AsyncFnOnce(&Coordinator, &Guard)) {
    let (folder, executor) = (tempfile::tempdir().unwrap(), Rc::new(LocalExecutor::new()));
    let (mut config, guard, (store, mut writer, reader)) =
        (Config::default(), Guard::default(), Store::new(0));
    config.set(key::cachedir, folder.path());
    let database = Database::in_memory(Epoch(1)).unwrap();
    for id in ["pi", "vault"] {
        let key = Write::PutKey {
            id: id.parse().unwrap(),
            state: KeyState::Accepted,
            key: PublicKey([1; 32]),
        };
        database.commit(&[&key]).unwrap();
    }
    let surroundings = Surroundings {
        runtime: Runtime::new(Rc::new(Machine), &executor),
        store,
        blobs: Arc::new(Folders::new(folder.path(), folder.path())),
        keyring: Keyring::of(SecretKey::from_random([1; 32])),
        pillars: Pillars::new(&config),
        config,
        policy: Box::new(guard.clone()),
        rules: vec![RuleKey { tag: "alarm".into(), file: "/r.sls".into() }],
        renderer: Box::new(Templates),
        progress_folder: None,
    };
    let master = Coordinator::start(surroundings, &database).unwrap();
    let storing = async {
        loop {
            writer.turn(&database, pinch_link::now());
            reader.turn(&database);
            smol::Timer::after(std::time::Duration::from_millis(1)).await;
        }
    };
    smol::block_on(executor.run(future::or(test(&master, &guard), storing)));
}

async fn run(
    master: &Coordinator,
    principal: &Principal,
    function: &str,
    args: Args,
) -> Result<Tree, String> {
    let request = RunRequest { function: function.into(), args, trace: Trace::Nothing };
    Ok(master.operations.execute(principal, request).await?.answer().await?.tree)
}

async fn value(master: &Coordinator, function: &str, args: Args) -> Value {
    match run(master, &Principal::console("root"), function, args).await {
        Ok(Tree::Value(value)) => value,
        _ => panic!("{function} gave no value"),
    }
}

fn job(target: &str) -> JobRequest {
    JobRequest::new(Target::new(target, "glob"), "cmd.run", Vec::new())
}

#[test]
fn a_request_is_judged_by_the_agents_that_its_target_comes_to() {
    with_master(async |master, guard| {
        let (gate, ann) = (&master.operations, Principal::console("ann"));
        assert!(gate.execute(&ann, job("p*")).await.is_ok());
        assert_eq!(gate.execute(&ann, job("*")).await.err().unwrap().message, REFUSED);
        assert_eq!(
            *guard.0.borrow(),
            ["ann runs cmd.run on 1 targets", "ann runs cmd.run on 2 targets"]
        );
        assert!(gate.execute(&ann, Target::new("*", "glob")).await.is_err());
        assert!(gate.execute(&ann, Stage).await.is_err());
        assert!(run(master, &ann, "cache.grains", args!["vault"]).await.is_err());
        assert!(run(master, &ann, "key.delete", args!["pi"]).await.is_err());
        assert_eq!(master.fleet.directory().accepted().count(), 2);
    });
}

#[test]
fn a_retry_is_the_job_of_whoever_asks_for_it() {
    with_master(async |master, _| {
        let (root, ann) = (Principal::console("root"), Principal::console("ann"));
        for (target, is_hers) in [("pi", true), ("vault", false)] {
            let first =
                master.operations.execute(&root, job(target)).await.unwrap().submit().unwrap();
            master.jobs.store_changes(None);
            let retried =
                run(master, &ann, "rollout.retry", args![first.to_string(); not_started = true])
                    .await;
            assert_eq!(retried.is_ok(), is_hers);
            if let Ok(Tree::Job(jid)) = retried {
                let shown = value(master, "rollout.show", args![jid.to_string()]).await;
                assert_eq!(shown.get("job").unwrap().get("User"), Some(&"ann".into()));
            }
        }
    });
}

#[test]
fn a_worker_acts_as_its_caller_and_only_while_the_call_lasts() {
    with_master(async |master, _| {
        let (gate, nested) = (&master.operations, |function: &str| Nested {
            function: function.into(),
            args: args![],
        });
        let credential = gate.credential(&Principal::console("ann"));
        let (secret, worker) =
            (credential.secret().to_owned(), gate.holder_of(credential.secret()).unwrap());
        assert!(gate.execute(&worker, nested("http.query")).await.is_ok());
        assert!(gate.execute(&worker, nested("salt.cmd")).await.is_err());
        drop(credential);
        assert!(gate.holder_of(&secret).is_err());
    });
}

#[test]
fn reactions_are_refused_like_anything_else_and_listed() {
    with_master(async |master, _| {
        value(master, "event.send", args!["alarm"]).await;
        while !master.reactor.is_idle() {
            smol::Timer::after(std::time::Duration::from_millis(1)).await;
        }
        let failures = value(master, "reactor.failures", args![]).await.into_map().unwrap();
        let reasons: Vec<_> =
            failures.values().map(|it| it.get("reason").unwrap().to_string()).collect();
        assert_eq!(reasons, [REFUSED, REFUSED]);
        assert_eq!(master.fleet.directory().accepted().count(), 2);
    });
}
