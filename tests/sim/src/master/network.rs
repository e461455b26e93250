//! The links among masters, and the partitions that part a master from the others, from the
//! database or from agents.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use pinch_master::cluster::{Down, Line, Member, Up};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smol::channel::{Receiver, Sender};

use crate::scene::{Scene, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Master(usize),
    Database,
    Agents,
}

pub struct Dial {
    pub from: usize,
    pub to: usize,
    pub answer: Sender<Result<Line<Up, Down>, String>>,
}

struct Link {
    /// The master that has dialled, and the other.
    masters: [usize; 2],
    near: Line<Down, Up>,
    far: Line<Up, Down>,
    /// One of them has lost power, so the other hears nothing more.
    is_dead: bool,
}

/// What a dial finds at a master's address.
pub enum Listener {
    Member(Rc<Member>),
    Refuses,
    Silent,
}

#[derive(Default)]
pub struct Network {
    pub dials: Vec<Dial>,
    links: Vec<Link>,
    /// Until when nothing passes between two places.
    cuts: BTreeMap<(Place, Place), Duration>,
}

impl Network {
    pub fn cut(&mut self, at: usize, from: Place, until: Duration) {
        for pair in [(Place::Master(at), from), (from, Place::Master(at))] {
            self.cuts.insert(pair, until.max(self.cuts.get(&pair).copied().unwrap_or_default()));
        }
    }

    pub fn is_cut(&self, at: usize, from: Place, now: Duration) -> bool {
        self.cuts.get(&(Place::Master(at), from)).is_some_and(|until| now < *until)
    }

    pub fn is_whole(&self, now: Duration) -> bool {
        self.cuts.values().all(|until| now >= *until)
    }

    /// Closes one link, with the loss of what is on its way. False if there is none.
    pub fn reset_link(&mut self, scene: &mut Scene) -> bool {
        let at = scene.rng.choice(0..self.links.len());
        at.map(|at| self.links.remove(at)).is_some()
    }

    pub fn lose_power(&mut self, at: usize) {
        self.links.iter_mut().for_each(|link| link.is_dead |= link.masters.contains(&at));
    }

    /// Answers dials and moves messages, and says whether there were any.
    pub fn carry(&mut self, find: impl Fn(usize) -> Listener, scene: &mut Scene) -> Verdict<bool> {
        let mut any = false;
        for dial in std::mem::take(&mut self.dials) {
            let is_held = self.is_cut(dial.from, Place::Master(dial.to), scene.now) || scene.lags();
            let answer = match find(dial.to) {
                _ if dial.answer.is_closed() => continue,
                Listener::Member(member) if !is_held => {
                    let ((dialled, near), (far, accepted)) = (Line::pair(), Line::pair());
                    member.accept(accepted);
                    let masters = [dial.from, dial.to];
                    self.links.push(Link { masters, near, far, is_dead: false });
                    Ok(dialled)
                }
                Listener::Refuses if !is_held => Err("the connection is refused".into()),
                _ => {
                    self.dials.push(dial);
                    continue;
                }
            };
            any |= dial.answer.try_send(answer).is_ok();
        }
        for link in std::mem::take(&mut self.links) {
            let (Link { near, far, .. }, [from, to]) = (&link, link.masters);
            let is_over = if link.is_dead || self.is_cut(from, Place::Master(to), scene.now) {
                link.is_dead && near.incoming.is_closed() && far.incoming.is_closed()
            } else {
                any |= pass(&near.incoming, &far.out, scene)?;
                any |= pass(&far.incoming, &near.out, scene)?;
                has_ended(&near.incoming) || has_ended(&far.incoming)
            };
            any |= is_over;
            self.links.extend((!is_over).then_some(link));
        }
        Ok(any)
    }
}

fn has_ended<M>(messages: &Receiver<M>) -> bool {
    messages.is_closed() && messages.is_empty()
}

/// Each message is written and read again, as it is between machines.
fn pass<M: Serialize + DeserializeOwned>(
    from: &Receiver<M>,
    to: &Sender<M>,
    scene: &mut Scene,
) -> Verdict<bool> {
    let mut any = false;
    while !from.is_empty()
        && !scene.lags()
        && let Ok(message) = from.try_recv()
    {
        let read = postcard::to_allocvec(&message).and_then(|bytes| postcard::from_bytes(&bytes));
        let _ = to.try_send(read.map_err(|it| format!("a master's message is unreadable: {it}"))?);
        any = true;
    }
    Ok(any)
}
