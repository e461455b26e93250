//! Accounts, grants and the audit log, on a whole coordinator whose agents are all away.

mod audit;
mod grants;
mod logins;
mod page;
mod sight;
#[cfg(feature = "http")]
mod walk;

use std::fs;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pinch_client::request::{JobRequest, Target};
use pinch_config::{Config, Role};
use pinch_master::coordinator::{Coordinator, Surroundings};
use pinch_master::events::Event;
use pinch_master::fleet::Pillars;
use pinch_master::fleet::keyring::Keyring;
use pinch_master::operations::{
    Credential, Granted, Login, Operations, Principal, Refusal, RunRequest, Trace,
};
use pinch_master::reactor::Renderer;
use pinch_master::runtime::{Machine, Runtime, Task};
use pinch_master::store::blobs::Folders;
use pinch_master::store::sqlite::Database;
use pinch_master::store::{Backend, KeyState, Labels, Reads, RuleKey, Store, Write};
use pinch_proto::keys::{PublicKey, SecretKey};
use pinch_proto::{Epoch, Jid};
use pinch_render::reactor::{self, Reaction};
use pinch_runtime::{Args, args};
use pinch_value::{Value, map};
use smol::{LocalExecutor, future};
use tempfile::TempDir;

/// What outlasts a restart. `web1` and `web2` have the label `site=north`, and `db1` `site=south`.
struct Site {
    folder: TempDir,
    database: Database,
}

struct Master<'a> {
    site: &'a Site,
    coordinator: Coordinator,
    gate: Rc<Operations>,
}

/// Reacts to `alarm` with a command on `db1`.
struct Alarm;

impl Renderer for Alarm {
    fn render(
        &self,
        _: &str,
        events: &[Event],
        _: Credential,
    ) -> Task<Result<Vec<Vec<Reaction>>, String>> {
        let action = map! { "client" => "local", "fun" => "cmd.run", "tgt" => "db1" };
        let mut action = reactor::Action::from_map(action);
        action.options.insert("queue", ());
        let reaction = Reaction { source: "/r.sls".into(), name: "it".into(), action: Ok(action) };
        Box::pin(future::ready(Ok(vec![vec![reaction]; events.len()])))
    }
}

impl Site {
    fn new(config: &str) -> Self {
        let site = Self {
            folder: tempfile::tempdir().unwrap(),
            database: Database::in_memory(Epoch(1)).unwrap(),
        };
        for (id, place) in [("web1", "north"), ("web2", "north"), ("db1", "south")] {
            let id: pinch_proto::AgentId = id.parse().unwrap();
            let key = Write::PutKey {
                id: id.clone(),
                state: KeyState::Accepted,
                key: PublicKey([1; 32]),
            };
            let set = Labels::new(&map! { "site" => place }).unwrap();
            site.database
                .commit(&[&key, &Write::Label { ids: vec![id], set, remove: Vec::new() }])
                .unwrap();
        }
        site.configure(config);
        site
    }

    /// Each line of `grants` is a name and its list. Everyone's password is `open`.
    fn with_users(grants: &str) -> Self {
        Self::new(&shared(grants))
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn configure(&self, config: &str) {
        self.write("master", &format!("state_dir: {}\n{config}", self.folder.path().display()));
    }

    fn config(&self) -> Config {
        Config::load(Role::Master, Some(self.folder.path())).unwrap().config
    }

    fn serve<T>(&self, test: impl AsyncFnOnce(&Master<'_>) -> T) -> T {
        let (executor, config, folder) =
            (Rc::new(LocalExecutor::new()), self.config(), self.folder.path());
        let (store, mut writer, reader) = Store::new(self.database.newest_event().unwrap());
        let surroundings = Surroundings {
            runtime: Runtime::new(Rc::new(Machine), &executor),
            store,
            blobs: Arc::new(Folders::new(folder, folder)),
            keyring: Keyring::of(SecretKey::from_random([1; 32])),
            pillars: Pillars::new(&config),
            config,
            policy: Box::new(Granted),
            rules: vec![RuleKey { tag: "alarm".into(), file: "/r.sls".into() }],
            renderer: Box::new(Alarm),
            progress_folder: None,
        };
        let coordinator = Coordinator::start(surroundings, &self.database).unwrap();
        let master = Master { site: self, gate: coordinator.operations.clone(), coordinator };
        let storing = async {
            let began = pinch_link::now();
            loop {
                assert!(pinch_link::now() < began + Duration::from_secs(120), "the test hangs");
                writer.turn(&self.database, pinch_link::now());
                reader.turn(&self.database);
                turn().await;
            }
        };
        smol::block_on(executor.run(future::or(test(&master), storing)))
    }
}

/// Lets every other task have a turn.
async fn turn() {
    smol::Timer::after(Duration::from_millis(1)).await;
}

fn shared(grants: &str) -> String {
    let lines: String =
        grants.trim().lines().map(|line| format!("    {}\n", line.trim())).collect();
    format!("sharedsecret: open\nexternal_auth:\n  sharedsecret:\n{lines}")
}

fn owner() -> Principal {
    Principal::console("root")
}

fn login(eauth: &str, name: &str, password: &str) -> Login {
    let (eauth, username, password) = (eauth.into(), name.into(), password.into());
    Login { eauth, username, password, from: "192.0.2.7".parse().ok(), token_expire: None }
}

/// Reads `TARGET FUNCTION ARGUMENTS...`, with a compound target and the words parted by `|`.
fn job(line: &str) -> JobRequest {
    let words: Vec<String> = line.split('|').map(Into::into).collect();
    let (positional, named) = pinch_yaml::parse_args(&words[2..]);
    JobRequest::new(
        Target::new(&words[0], "compound"),
        &words[1],
        Args { positional, named }.into_list(),
    )
}

fn is_denied<T>(result: Result<T, impl Into<Refusal>>) -> bool {
    result.err().is_some_and(|error| error.into().denial().is_some())
}

impl Master<'_> {
    async fn user(&self, name: &str) -> Principal {
        self.gate.check_password(login("sharedsecret", name, "open")).await.unwrap()
    }

    async fn start(&self, who: &Principal, request: JobRequest) -> Jid {
        self.gate.execute(who, request).await.unwrap().submit().unwrap()
    }

    /// Every target is away, so it ends at once.
    async fn finish(&self, who: &Principal, line: &str) -> Jid {
        let jid = self.start(who, job(line)).await;
        while self.coordinator.jobs.machine().job(jid).is_some() {
            turn().await;
        }
        self.coordinator.jobs.store_changes(None);
        jid
    }

    async fn run(&self, who: &Principal, function: &str, args: Args) -> Result<Value, String> {
        let request = RunRequest { function: function.into(), args, trace: Trace::Events("run") };
        let answer = self.gate.execute(who, request).await?.answer().await?;
        self.gate.value_of(answer.tree).await
    }

    async fn reload(&self, config: &str) {
        self.site.configure(config);
        self.run(&owner(), "master.reload", args![]).await.unwrap();
    }

    /// The audit log's rows that a search finds, oldest first.
    async fn audited(&self, search: Args) -> Vec<Value> {
        self.run(&owner(), "audit.export", search).await.unwrap().as_list().unwrap().into()
    }

    /// Every event so far, as a principal may see them.
    async fn events(&self, who: &Principal) -> String {
        let (mut since, mut all) = (Value::from(0), String::new());
        loop {
            let request = RunRequest {
                function: "event.read".into(),
                args: args![; since = &since],
                trace: Trace::Nothing,
            };
            let answer = self.gate.execute(who, request).await.unwrap().answer().await.unwrap();
            let page = self.gate.value_of(answer.tree).await.unwrap();
            let events = page.get("events").unwrap();
            if !events.truthy() {
                return all;
            }
            (since, all) = (page.get("position").unwrap().clone(), format!("{all}{events}"));
        }
    }
}
