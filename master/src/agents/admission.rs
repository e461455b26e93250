//! The one gate: decides what becomes of a connection that has proved a key.

use std::rc::Rc;
use std::time::Duration;

use pinch_link::now;
use pinch_proto::fleet::{CAPABILITIES, ToAgent, Welcome};
use pinch_proto::limits::MASTER_KEYS;
use pinch_proto::{AgentId, Lane, Message};

use super::session::Stage;
use super::{Agent, Session, tokens};
use crate::daemon::{Master, unix_seconds};
use crate::limits::{CLONE_PROBE, UNACCEPTED_KEYS, VISITORS, WAITING_CONNECTIONS};
use crate::store::KeyState;

pub(super) async fn consider(master: Rc<Master>, session: Rc<Session>) {
    if let Err(reason) = admit(&master, &session).await {
        log::info!("{} from {} is refused: {reason}", session.id, session.address);
        session.refuse(reason);
    }
}

async fn admit(master: &Rc<Master>, session: &Rc<Session>) -> Result<(), String> {
    let is_new = || !master.fleet.borrow().agents.contains_key(&session.id);
    // Strangers who fill the list of pending keys must not keep out a device with a token.
    let is_crowded = master.fleet.borrow().pending >= UNACCEPTED_KEYS;
    let is_invited = is_crowded && is_new() && tokens::is_good(master, session).await;
    if is_new() {
        enrol(master, session, is_invited).await?;
    }
    tokens::redeem(master, session).await?;
    if let Some(rival) = rival_of(master, session)
        && is_alive(&rival).await
    {
        let (id, first, second) = (&session.id, rival.address, session.address);
        log::warn!("clone conflict: devices at {first} and {second} share the id and key of {id}");
        if let Some(agent) = master.fleet.borrow_mut().agents.get_mut(id) {
            agent.clone_seen = Some((unix_seconds(), second));
        }
        return Err("another device is connected with this id and key; one is a clone".into());
    }
    // Nothing waits from here on, so what is read stays true.
    let known =
        master.fleet.borrow().agents.get(&session.id).map(|it| (it.record.key, it.record.state));
    let act = match known {
        Some((key, _)) if key != session.key => "denied",
        Some((_, KeyState::Accepted)) => "accept",
        Some((_, KeyState::Pending)) => "pend",
        _ => "reject",
    };
    if session.connection.is_open() {
        master.fire_auth(&session.id, session.key, act);
    }
    match known {
        _ if !session.connection.is_open() => Ok(()),
        Some((key, _)) if key != session.key => {
            deny(master, session);
            Err(format!("the id {} is already taken by another key", session.id))
        }
        Some((_, KeyState::Accepted)) => instance(master, session),
        Some((_, KeyState::Pending)) => keep_waiting(master, session),
        _ => Err("its key has been rejected".into()),
    }
}

/// Takes the key of a new id.
async fn enrol(master: &Master, session: &Session, is_invited: bool) -> Result<(), String> {
    let (id, key) = (session.id.clone(), session.key);
    let state = if master.config.auto_accept() { KeyState::Accepted } else { KeyState::Pending };
    if key.is_weak() {
        return Err("its key is a weak one".into());
    }
    if state == KeyState::Pending && !is_invited && master.fleet.borrow().pending >= UNACCEPTED_KEYS
    {
        return Err(format!("{UNACCEPTED_KEYS} keys are waiting already"));
    }
    master.store.trouble().map_or(Ok(()), Err)?;
    log::info!("{id} is new, from {}; its key is in {}", session.address, state.name());
    master.fleet.borrow_mut().put_key(&id, state, key);
    master.store.write(0, Box::new(move |database| database.put_key(&id, state, key))).next().await
}

fn deny(master: &Master, session: &Session) {
    let (id, key, mut fleet) = (session.id.clone(), session.key, master.fleet.borrow_mut());
    if fleet.denied.len() < UNACCEPTED_KEYS
        && fleet.key(id.as_str(), KeyState::Denied) != Some(key)
        && !key.is_weak()
    {
        log::warn!("{id} from {} is denied: that id has another key", session.address);
        fleet.put_key(&id, KeyState::Denied, key);
        let write = move |database: &_| {
            crate::store::Database::put_key(database, &id, KeyState::Denied, key)
        };
        master.store.write_lazily(0, Box::new(write));
    }
}

/// The connection that has this one's place, if it may be another device's.
fn rival_of(master: &Master, session: &Session) -> Option<Rc<Session>> {
    let current = master.fleet.borrow().agents.get(&session.id)?.session.clone()?;
    let differs = session.instance.is_some() && current.instance != session.instance;
    (differs && current.key == session.key && current.is_present()).then_some(current)
}

async fn is_alive(session: &Session) -> bool {
    let asked = now();
    session.connection.ping();
    while session.connection.is_open() && now() < asked + CLONE_PROBE {
        if session.connection.last_heard() > asked {
            return true;
        }
        smol::Timer::after(Duration::from_millis(20)).await;
    }
    false
}

fn take_place(master: &Master, session: &Rc<Session>) {
    let earlier = master.fleet.borrow().agents.get(&session.id).and_then(|it| it.session.clone());
    if let Some(earlier) = earlier.filter(|earlier| !Rc::ptr_eq(earlier, session)) {
        earlier.connection.close("the agent has connected again");
        depart(master, &earlier, false);
    }
    if let Some(agent) = master.fleet.borrow_mut().agents.get_mut(&session.id) {
        (agent.session, agent.has_connected) = (Some(session.clone()), true);
    }
}

fn keep_waiting(master: &Master, session: &Rc<Session>) -> Result<(), String> {
    if session.instance.is_none() || master.fleet.borrow().waiting >= WAITING_CONNECTIONS {
        return Err(format!("its key is not accepted yet: run `pinch-key -a {}`", session.id));
    }
    take_place(master, session);
    set_stage(master, session, Stage::Waiting);
    session.send(&ToAgent::Wait);
    Ok(())
}

fn instance(master: &Master, session: &Rc<Session>) -> Result<(), String> {
    let most = master.config.max_minions() as usize;
    if session.instance.is_some() {
        take_place(master, session);
        if (1..=master.fleet.borrow().present).contains(&most) {
            return Err(format!("the master has its max_minions of {most} connected"));
        }
    }
    let mut fleet = master.fleet.borrow_mut();
    let Some(agent) = fleet.agents.get_mut(&session.id) else { return Ok(()) };
    let has_grains = !agent.record.grains.is_empty();
    let wants_grains = match session.instance {
        Some(_) => !has_grains || crc32fast::hash(&agent.record.grains) != session.grains_checksum,
        None => {
            agent.visitors.push(session.clone());
            if agent.visitors.len() > VISITORS {
                agent.visitors.remove(0).connection.close("too many pinch-calls from this device");
            }
            !has_grains
        }
    };
    drop(fleet);
    session.connection.admit();
    send_welcome(master, session, wants_grains);
    set_stage(master, session, Stage::Welcomed);
    if !wants_grains {
        arrive(master, session);
    }
    Ok(())
}

fn send_welcome(master: &Master, session: &Session, wants_grains: bool) {
    let keyring = master.keyring.borrow();
    let welcome = Welcome {
        epoch: master.jobs.borrow().epoch(),
        capabilities: CAPABILITIES,
        keys: keyring.fingerprints(),
        retired: keyring.retired.iter().take(4 * MASTER_KEYS).copied().collect(),
        wants_grains,
        clock_seconds: unix_seconds(),
    };
    session.connection.send(Lane::Urgent, Message::new(&ToAgent::Welcome(welcome)));
}

/// Tells connected agents what the master's keys now are.
pub fn welcome_again(master: &Master) {
    let fleet = master.fleet.borrow();
    let sessions = fleet.agents.values().filter_map(|agent| agent.session.as_ref());
    sessions.filter(|session| session.is_welcomed()).for_each(|it| send_welcome(master, it, false));
}

/// The master has a welcomed agent's grains, so the agent can be targeted.
pub(super) fn arrive(master: &Master, session: &Session) {
    if let (Stage::Welcomed, Some(instance)) = (session.stage.get(), session.instance) {
        log::info!("{} has connected from {}", session.id, session.address);
        set_stage(master, session, Stage::Present);
        if let Some(agent) = master.fleet.borrow_mut().agents.get_mut(&session.id) {
            agent.record.version.clone_from(&session.version);
            agent.record.clock_skew = Some(session.clock_skew);
        }
        master.change_jobs(|jobs, now| jobs.agent_up(&session.id, instance, now));
        master.fire_presence(&session.id, true);
    }
    save_sighting(master, &session.id);
}

/// A connection is over. Doing this twice is harmless.
pub(super) fn depart(master: &Master, session: &Rc<Session>, went_silent: bool) {
    let was_present = session.is_present();
    if was_present {
        save_sighting(master, &session.id);
    }
    set_stage(master, session, Stage::Gone);
    if let Some(agent) = master.fleet.borrow_mut().agents.get_mut(&session.id) {
        agent.session.take_if(|current| Rc::ptr_eq(current, session));
        agent.visitors.retain(|visitor| !Rc::ptr_eq(visitor, session));
    }
    if was_present {
        let since = |now| if went_silent { session.connection.last_heard() } else { now };
        master.change_jobs(|jobs, now| jobs.agent_down(&session.id, since(now)));
        master.fire_presence(&session.id, false);
    }
}

fn set_stage(master: &Master, session: &Session, stage: Stage) {
    let (before, mut fleet) = (session.stage.replace(stage), master.fleet.borrow_mut());
    let counted =
        |count: usize, kind| count + usize::from(stage == kind) - usize::from(before == kind);
    fleet.waiting = counted(fleet.waiting, Stage::Waiting);
    fleet.present = counted(fleet.present, Stage::Present);
}

fn save_sighting(master: &Master, id: &AgentId) {
    let mut fleet = master.fleet.borrow_mut();
    let Some(agent) = fleet.agents.get_mut(id) else { return };
    agent.record.last_seen = agent.last_seen();
    let (id, record) = (id.clone(), agent.record.clone());
    master.store.write_lazily(0, Box::new(move |database| database.put_sighting(&id, &record)));
}

pub fn save_sightings(master: &Master) {
    let connected = |(id, agent): (&AgentId, &Agent)| agent.session.is_some().then(|| id.clone());
    let ids: Vec<_> = master.fleet.borrow().accepted().filter_map(connected).collect();
    ids.iter().for_each(|id| save_sighting(master, id));
}

/// Lets in the connection that waits for this id, now that its key is accepted.
pub fn reconsider(master: &Rc<Master>, id: &AgentId) {
    let session = master.fleet.borrow().agents.get(id).and_then(|agent| agent.session.clone());
    if let Some(session) = session.filter(|session| session.stage.get() == Stage::Waiting) {
        set_stage(master, &session, Stage::New);
        master.spawn(consider(master.clone(), session));
    }
}

/// Ends the connections and the jobs of an agent whose key no longer counts.
pub fn close_sessions(master: &Master, id: &AgentId, sessions: Vec<Rc<Session>>, reason: &str) {
    for session in sessions {
        session.refuse(reason.into());
        depart(master, &session, false);
    }
    master.change_jobs(|jobs, now| jobs.forget_agent(id, now));
}
