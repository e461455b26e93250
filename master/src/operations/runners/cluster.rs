//! Several masters: how they are, and taking one out of service.

use std::rc::Rc;

use pinch_value::{Map, Value, map};

use super::{Context, runners};
use crate::operations::{Answer, MasterStatus, Masters, Operations};

const ALONE: &str =
    "this master is on SQLite, so it is alone; a cluster needs `store` in its config";

async fn masters(cx: &Context) -> Result<Rc<dyn Masters>, String> {
    let masters = cx.masters().ok_or(ALONE)?;
    masters.refresh().await;
    Ok(masters)
}

fn find(masters: &dyn Masters, name: &str) -> Result<MasterStatus, String> {
    let all = masters.list();
    all.iter().find(|it| it.name == name).cloned().ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|it| it.name.as_str()).collect();
        format!("no master is named {name:?}; they are {}", names.join(", "))
    })
}

fn linked(masters: &dyn Masters, name: &str) -> Result<(), String> {
    match find(masters, name)? {
        master if master.is_linked => Ok(()),
        master => Err(format!("the master {name} is {}, so it cannot be told", master.state())),
    }
}

/// The names of the things in which a description is not as the coordinator's.
fn differences(own: Option<&Map>, coordinators: Option<&Map>) -> Value {
    let (Some(own), Some(coordinators)) = (own, coordinators) else { return Value::Null };
    let differs = |(name, hash): &(&Value, &Value)| {
        own.get(&name.to_string()).is_some_and(|own| own != *hash)
    };
    coordinators.iter().filter(differs).map(|(name, _)| name.clone()).collect()
}

runners! {
    on Operations;

    /// Shows the masters: which is the coordinator, each one's state, version and number of agents,
    /// and what `differs` from the coordinator's, such as its `file_roots` or `reactor` rules.
    "cluster.status" fn status(cx) -> Answer {
        let masters = masters(cx).await?;
        let all = masters.list();
        let (asked, mut described): (Vec<_>, _) = (all.iter().map(|it| masters.describe(&it.name)).collect(), Vec::new());
        for description in asked {
            described.push(description.await);
        }
        let coordinator = all.iter().position(|it| it.is_coordinator);
        let (mut members, mut warnings) = (Map::new(), Vec::new());
        for (master, own) in all.iter().zip(&described) {
            let differs = differences(own.as_ref(), coordinator.and_then(|at| described[at].as_ref()));
            if let Some(names @ [_, ..]) = differs.as_list() {
                let names: Vec<_> = names.iter().map(ToString::to_string).collect();
                warnings.push(format!("{} differs from the coordinator in {}", master.name, names.join(", ")));
            }
            let row = map! {
                "role" => if master.is_coordinator { "coordinator" } else { "follower" },
                "state" => master.state(),
                "agents" => master.agents,
                "version" => &master.version,
                "differs" => differs,
                "last_seen" => master.silent_for.as_secs(),
            };
            members.insert(master.name.as_str(), row);
        }
        let coordinator = coordinator.map(|at| all[at].name.as_str());
        let status = map! { "coordinator" => coordinator, "term" => masters.term(), "members" => members };
        Ok(Answer { notice: (!warnings.is_empty()).then(|| warnings.join("\n")), ..Value::from(status).into() })
    }

    /// Moves a master's agents to the others, a few hundred a second, and has it hand over the lease.
    /// It takes no agent until `cluster.undrain` or its next start. `cluster.status` says `drained`
    /// when it can be stopped.
    "cluster.drain" fn drain(cx, name: String) -> Map {
        let masters = masters(cx).await?;
        linked(&*masters, &name)?;
        if !masters.list().iter().any(|it| it.name != name && it.state() == "up") {
            return Err(format!("no other master is up, so the agents of {name} would have nowhere to go"));
        }
        let agents = find(&*masters, &name)?.agents;
        masters.drain(&name, true);
        Ok(map! { "draining" => name, "agents" => agents })
    }

    /// Lets a drained master take agents again. Those that have moved stay until they next connect.
    "cluster.undrain" fn undrain(cx, name: String) -> Value {
        let masters = masters(cx).await?;
        linked(&*masters, &name)?;
        masters.drain(&name, false);
        Ok(true.into())
    }

    /// Takes a master that is gone for good off the list.
    "cluster.forget" fn forget(cx, name: String) -> Value {
        let masters = masters(cx).await?;
        if find(&*masters, &name)?.is_running {
            return Err(format!("the master {name} is running; stop it first"));
        }
        masters.forget(&name).await.map(|()| true.into())
    }
}
