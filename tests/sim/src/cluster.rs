//! The faults that only a cluster can have.

use std::time::Duration;

use pinch_master::operations::Trace;
use pinch_runtime::args;

use crate::master::NAMES;
use crate::master::network::Place;
use crate::scene::Scene;
use crate::storm::{Fault, outage};
use crate::world::World;

pub const FAULTS: [Fault; 8] = [
    ("partitions", |world, _| {
        let (at, until) = (world.pick_master(), end_of_trouble(&mut world.scene));
        let mut places = world.places_around(at);
        places.retain(|_| world.scene.rng.bool());
        world.scene.trace(format_args!("{} is cut from {places:?} until {until:?}", NAMES[at]));
        places.iter().for_each(|place| world.masters.cut(at, *place, until));
        Ok(!places.is_empty())
    }),
    ("masters cut from the database", |world, _| {
        let (at, until) = (world.pick_master(), end_of_trouble(&mut world.scene));
        world.masters.cut(at, Place::Database, until);
        Ok(true)
    }),
    ("database restarts", |world, _| {
        let until = end_of_trouble(&mut world.scene);
        (0..world.masters.nodes.len()).for_each(|at| world.masters.cut(at, Place::Database, until));
        Ok(true)
    }),
    ("frozen masters", |world, _| {
        let at = world.pick_master();
        world.masters.nodes[at].paused_until = end_of_trouble(&mut world.scene);
        Ok(true)
    }),
    ("leases that lapse early", |world, _| {
        Ok(world.masters.disk.lease.borrow_mut().lapse(world.scene.now))
    }),
    ("cut links among masters", |world, _| {
        Ok(world.masters.network.borrow_mut().reset_link(&mut world.scene))
    }),
    ("masters that hand over and stop", |world, _| {
        let at = world.pick_master();
        world.masters.nodes[at].down_until = outage(&mut world.scene);
        Ok(world.masters.stop(at))
    }),
    ("drains", |world, _| {
        let (at, drains) = (world.pick_master(), world.scene.rng.bool());
        let Some(operator) = world.masters.operator() else { return Ok(false) };
        let runner = if drains { "cluster.drain" } else { "cluster.undrain" };
        operator.call(runner, args![NAMES[at]], Trace::Nothing);
        Ok(drains)
    }),
];

/// Half of all trouble is over before a lease can lapse.
fn end_of_trouble(scene: &mut Scene) -> Duration {
    let most = if scene.rng.bool() { 3 } else { 30 };
    scene.now + scene.seconds(most)
}

impl World {
    /// The coordinator more often than any other.
    pub fn pick_master(&mut self) -> usize {
        let coordinator = self.masters.coordinator().filter(|_| self.scene.rng.bool());
        let at = coordinator.unwrap_or_else(|| self.scene.rng.usize(..self.masters.nodes.len()));
        self.scene.trace(format_args!("the next fault is {}'s", NAMES[at]));
        at
    }

    /// All that a master can be cut from.
    pub fn places_around(&self, at: usize) -> Vec<Place> {
        let others = (0..self.masters.nodes.len()).filter(|other| *other != at);
        others.map(Place::Master).chain([Place::Database, Place::Agents]).collect()
    }

    pub fn undrain(&self) {
        for at in (0..self.masters.nodes.len()).filter(|at| self.masters.is_draining(*at)) {
            if let Some(operator) = self.masters.operator() {
                operator.call("cluster.undrain", args![NAMES[at]], Trace::Nothing);
            }
        }
    }
}
