//! Stands in for shell sessions in an agent that is built without them. It does not declare
//! `Capabilities::SHELL`, so the master sends it none.

use std::rc::Rc;

use pinch_config::Config;
use pinch_proto::fleet::ToAgent;
use pinch_proto::{Capabilities, Fault, StreamId};

use crate::daemon::environment::Environment;
use crate::daemon::grains::Grains;
use crate::daemon::jobs::Jobs;
use crate::daemon::tasks::Tasks;
use crate::daemon::uplink::Uplink;

pub const LACKING: Capabilities = Capabilities::SHELL;

pub fn check(_: &Config) -> Result<(), String> {
    Ok(())
}

pub struct Shells;

impl Shells {
    pub fn new(
        _: &Config,
        _: &Tasks,
        _: &Rc<Uplink>,
        _: &Rc<Environment>,
        _: &Rc<Grains>,
        _: &Rc<Jobs>,
    ) -> Self {
        Self
    }

    pub fn take(&self, _: &ToAgent) -> Result<bool, Fault> {
        Ok(false)
    }

    pub fn data(&self, _: StreamId, _: &[u8]) -> Result<bool, Fault> {
        Ok(false)
    }

    pub fn fill(
        &self,
        room: &mut [u8],
        mut others: impl FnMut(&mut [u8]) -> Option<(StreamId, usize)>,
    ) -> Option<(StreamId, usize)> {
        others(room)
    }

    pub fn link_down(&self) {}

    pub fn is_busy(&self) -> bool {
        false
    }

    pub fn has_terminal(&self) -> bool {
        false
    }
}
