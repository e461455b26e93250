//! Takes a request up again on a new connection, so that its caller sees one unbroken answer.
//!
//! The master shows a job from its start. What has been passed on before is left out here.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{DefaultHasher, Hasher};
use std::time::Instant;

use pinch_proto::control::ToCommand;
use pinch_proto::{AgentId, Jid};
use pinch_value::{Map, map};

/// The bytes of a return so far.
#[derive(Clone, Default)]
struct Part {
    length: u64,
    hasher: DefaultHasher,
}

impl Part {
    fn add(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.hasher.write(bytes);
    }
}

#[derive(Default)]
enum Reading {
    #[default]
    Nothing,
    Passing(AgentId),
    /// A return that has been passed on whole.
    Skipping,
    /// The caller is in the middle of this return, which should be the first to come.
    Seeking(AgentId),
    /// It has come, and this much of what the caller has of it has gone by again.
    CatchingUp(AgentId, Part),
}

pub(crate) struct Resumable {
    name: String,
    request: Map,
    key: String,
    asked: Instant,
    jid: Option<Jid>,
    /// Something has come that is no part of a job, and cannot be told from its repeat.
    has_answer: bool,
    started: HashSet<AgentId>,
    ended: HashSet<AgentId>,
    parts: HashMap<AgentId, Part>,
    /// Those whose output was being followed on a connection that has ended.
    stale: HashSet<AgentId>,
    reading: Reading,
    /// For the caller, before anything more is read. None of them has a payload.
    pub ready: VecDeque<ToCommand>,
}

impl Resumable {
    /// `None` for a request that belongs to its connection. Else the request is given its key.
    pub fn new(name: &str, request: &mut Map) -> Option<Self> {
        if !matches!(name, "job" | "run" | "targets") {
            return None;
        }
        let key = format!("{:032x}", u128::from_le_bytes(pinch_link::random()));
        request.insert("resume", map! { "key" => &key });
        Some(Self {
            name: name.into(),
            request: request.clone(),
            key,
            asked: Instant::now(),
            jid: None,
            has_answer: false,
            started: HashSet::new(),
            ended: HashSet::new(),
            parts: HashMap::new(),
            stale: HashSet::new(),
            reading: Reading::Nothing,
            ready: VecDeque::new(),
        })
    }

    /// The connection has ended. Gives the request for the next, if it can be taken up.
    pub fn again(&mut self) -> Option<(String, Map)> {
        if self.has_answer {
            return None;
        }
        let first = match std::mem::take(&mut self.reading) {
            Reading::Passing(agent) | Reading::Seeking(agent) | Reading::CatchingUp(agent, _) => {
                Some(agent)
            }
            Reading::Nothing | Reading::Skipping => None,
        };
        self.stale.extend(self.parts.keys().cloned());
        let (mut request, jid) = (self.request.clone(), self.jid.map(|jid| jid.to_string()));
        if let (Some(jid), "run") = (&jid, &*self.name) {
            request.insert("fun", "rollout.attach");
            request.insert("arg", vec![jid.as_str()]);
        }
        let resume = map! {
            "key" => &self.key,
            "age" => self.asked.elapsed().as_secs(),
            "jid" => jid,
            "first" => first.as_ref().map(AgentId::as_str),
        };
        request.insert("resume", resume);
        self.reading = first.map_or(Reading::Nothing, Reading::Seeking);
        Some((self.name.clone(), request))
    }

    /// Gives the message if the caller is to have it now. Its payload may lose its start.
    pub fn sift(&mut self, message: ToCommand, payload: &mut Vec<u8>) -> Option<ToCommand> {
        match (std::mem::take(&mut self.reading), &message) {
            (reading, ToCommand::Notice { .. }) => self.reading = reading,
            (reading, ToCommand::Job { jid, .. }) => {
                self.reading = reading;
                return self.jid.replace(*jid).is_none().then_some(message);
            }
            (Reading::Seeking(agent), ToCommand::Ended { agent: this, has_return: true, .. })
                if *this == agent =>
            {
                self.reading = Reading::CatchingUp(agent, Part::default());
                return None;
            }
            // Only a job that changes nothing is run again, and may then return something else. The
            // caller's return ends where it is, and reads as cut short.
            (Reading::Seeking(_), _) => {
                let next = self.sift(message, payload);
                self.ready.extend(next);
                return Some(ToCommand::End);
            }
            (Reading::CatchingUp(agent, part), _) => {
                return self.catch_up(agent, part, message, payload);
            }
            (Reading::Skipping, last) => {
                self.reading =
                    if *last == ToCommand::End { Reading::Nothing } else { Reading::Skipping };
                return None;
            }
            (Reading::Passing(agent), ToCommand::Bytes) => {
                self.parts.entry(agent.clone()).or_default().add(payload);
                self.reading = Reading::Passing(agent);
            }
            (Reading::Passing(agent), _) => drop(self.parts.remove(&agent)),
            (Reading::Nothing, ToCommand::Started { agent }) => {
                let is_news = !self.ended.contains(agent) && self.started.insert(agent.clone());
                return is_news.then_some(message);
            }
            (Reading::Nothing, ToCommand::Output { agent, .. }) if self.ended.contains(agent) => {
                return None;
            }
            (Reading::Nothing, ToCommand::Output { agent, offset }) => {
                if *offset == 0 {
                    self.parts.remove(agent);
                    self.stale.remove(agent);
                }
                self.parts.entry(agent.clone()).or_default().add(payload);
            }
            (Reading::Nothing, ToCommand::Ended { agent, has_return, .. }) => {
                if !self.ended.insert(agent.clone()) {
                    self.reading = if *has_return { Reading::Skipping } else { Reading::Nothing };
                    return None;
                }
                self.started.remove(agent);
                if *has_return {
                    self.reading = Reading::Passing(agent.clone());
                }
                if self.stale.remove(agent) {
                    let afresh = ToCommand::Output { agent: agent.clone(), offset: 0 };
                    self.parts.remove(agent);
                    self.ready.extend([afresh, message]);
                    return None;
                }
            }
            (Reading::Nothing, _) => self.has_answer = true,
        }
        Some(message)
    }

    fn catch_up(
        &mut self,
        agent: AgentId,
        mut again: Part,
        message: ToCommand,
        payload: &mut Vec<u8>,
    ) -> Option<ToCommand> {
        let had = self.parts.get(&agent).cloned().unwrap_or_default();
        let is_last = message == ToCommand::End;
        let repeated = (had.length - again.length).min(payload.len() as u64) as usize;
        again.add(payload.drain(..repeated).as_slice());
        if again.length == had.length && again.hasher.finish() == had.hasher.finish() {
            self.reading = Reading::Passing(agent);
            return self.sift(message, payload);
        } else if again.length < had.length && !is_last {
            self.reading = Reading::CatchingUp(agent, again);
            return None;
        }
        self.reading = if is_last { Reading::Nothing } else { Reading::Skipping };
        Some(ToCommand::End)
    }
}

#[cfg(test)]
mod tests {
    use pinch_proto::Outcome;

    use super::*;

    type Said = (ToCommand, Vec<u8>);

    /// A job as the master shows it, with `first` first and each return in pieces of random sizes.
    fn shown(returns: &[Vec<u8>], first: Option<&str>, random: &mut fastrand::Rng) -> Vec<Said> {
        let job = ToCommand::Job { jid: Jid(7), function: "f".into(), targets: 3, rollout: true };
        let mut said = vec![(job, Vec::new())];
        let mut order: Vec<_> = (0..returns.len()).collect();
        random.shuffle(&mut order);
        order.sort_by_key(|at| Some(&*at.to_string()) != first);
        for at in order {
            let ended = ToCommand::Ended {
                agent: at.to_string().parse().unwrap(),
                outcome: Outcome::Succeeded,
                retcode: 0,
                outputter: String::new(),
                note: String::new(),
                has_return: true,
            };
            said.push((ended, Vec::new()));
            let pieces = returns[at].chunks(random.usize(1..9));
            said.extend(pieces.map(|piece| (ToCommand::Bytes, piece.to_vec())));
            said.push((ToCommand::End, Vec::new()));
        }
        said.push((ToCommand::Finished, Vec::new()));
        said
    }

    /// What a caller gets of each return, through connections that break at random.
    fn watch(returns: impl Fn(usize) -> Vec<Vec<u8>>, seed: u64) -> Vec<(String, Vec<u8>)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut resumable = Resumable::new("job", &mut Map::new()).unwrap();
        let (mut got, mut first, mut jobs, mut is_open) = (Vec::new(), None::<String>, 0, false);
        for attempt in 0.. {
            let said = shown(&returns(attempt), first.as_deref(), &mut random);
            for (message, mut payload) in said.into_iter().take(random.usize(..60)) {
                let now = resumable.sift(message, &mut payload);
                for message in now.into_iter().chain(resumable.ready.drain(..)) {
                    match message {
                        ToCommand::Job { .. } => jobs += 1,
                        ToCommand::Ended { agent, .. } if !is_open => {
                            got.push((agent.to_string(), Vec::new()));
                            is_open = true;
                        }
                        ToCommand::Bytes if is_open => got.last_mut().unwrap().1.extend(&payload),
                        ToCommand::End if is_open => is_open = false,
                        ToCommand::Finished if !is_open && jobs == 1 => {
                            got.sort();
                            return got;
                        }
                        other => panic!("{other:?} is out of turn, with seed {seed}"),
                    }
                }
            }
            let (_, request) = resumable.again().unwrap();
            first = request.get("resume").unwrap().get("first").unwrap().as_str().map(Into::into);
        }
        unreachable!()
    }

    #[test]
    fn a_job_reads_the_same_wherever_its_connections_break() {
        let returns: Vec<Vec<u8>> = (0..3).map(|at| (at..40).collect()).collect();
        let whole: Vec<_> = (0..3).map(|at| (at.to_string(), returns[at].clone())).collect();
        (0..2000).for_each(|seed| assert_eq!(watch(|_| returns.clone(), seed), whole, "{seed}"));
    }

    #[test]
    fn two_different_returns_are_never_joined() {
        for seed in 0..2000 {
            let got = watch(|attempt| vec![vec![attempt as u8; 30]; 3], seed);
            assert_eq!(got.len(), 3);
            assert!(got.iter().all(|(_, bytes)| bytes.iter().all(|it| *it == bytes[0])), "{seed}");
        }
    }

    #[test]
    fn a_runner_that_has_begun_to_answer_is_not_asked_again() {
        let mut resumable = Resumable::new("run", &mut Map::new()).unwrap();
        assert!(resumable.again().is_some());
        resumable.sift(ToCommand::Open, &mut Vec::new());
        assert!(resumable.again().is_none());
    }
}
