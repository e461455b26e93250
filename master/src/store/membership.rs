//! The rows by which masters that share a store know of one another, and of who coordinates.

use std::time::Duration;

use super::Result;

/// What a master wants of the lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bid {
    Watch,
    /// Begins the next term, if the lease has lapsed or been released. Once that has returned, no
    /// transaction of an older term can commit.
    Take,
    /// Prolongs this master's own term, even after a lapse, unless another has begun.
    Renew(u64),
    Release(u64),
}

/// The lease and the members, after a bid.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roll {
    /// 0 until the lease is first taken.
    pub term: u64,
    /// `None` once the lease has lapsed or been released.
    pub holder: Option<String>,
    /// In the order of their names.
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    /// What it last said of itself.
    pub about: Vec<u8>,
    /// Since it last attended.
    pub age: Duration,
}

/// Every time here is on the database's clock. Each call blocks, and one that fails may have happened.
pub trait Membership {
    /// Notes that the master `name` is alive, and makes its bid, in one transaction.
    fn attend(&self, name: &str, about: &[u8], bid: Bid, lease_time: Duration) -> Result<Roll>;

    fn forget(&self, name: &str) -> Result<()>;
}
