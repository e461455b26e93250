//! The store's contract, and what stands directly on it.
//!
//! [`contract`] and [`idempotence`] use nothing but [`Backend`], so another backend joins by one more
//! line below.

mod access;
mod batching;
mod blobs;
mod contract;
mod fleet;
mod idempotence;
mod job_cache;
#[cfg(feature = "postgres")]
mod moving;
#[cfg(feature = "postgres")]
mod postgres;
mod recovery;
mod releases;
mod sessions;
#[cfg(feature = "postgres")]
mod shared_blobs;
mod sqlite;
mod writer;

use pinch_master::store::sqlite::Database;
use pinch_master::store::{self, Applied, Backend, Body, Change, Report, Write};
use pinch_proto::{AgentId, Epoch, Jid, Outcome, Status};

const EPOCH: Epoch = Epoch(1);

/// Runs every test of the contract on a new, empty store from `$open`, or skips it if there is none.
macro_rules! backend {
    ($name:ident, $open:expr) => {
        backend!($name, $open, contract: [
            an_id_has_one_key_and_a_new_key_forgets_all_about_the_old,
            a_token_lets_each_device_in_once,
            text_with_any_character_comes_back,
            the_mine_is_bounded_and_goes_with_its_agent,
            a_job_is_read_back_as_it_went,
            a_returners_cursor_never_goes_back,
            a_memo_takes_the_place_of_the_last,
            a_result_that_nothing_awaits_is_kept_once,
            a_commit_that_conflicts_leaves_nothing_behind,
            events_are_logged_once_and_read_in_pages,
            a_rule_moves_on_with_its_reactions,
            pruning_spares_open_and_watched_jobs,
            a_restored_store_holds_its_open_jobs
        ]);
    };
    ($name:ident, $open:expr, contract: [$($test:ident),*]) => {
        mod $name {
            use super::*;

            $(#[test] fn $test() { if let Some(store) = $open { contract::$test(&store) } })*

            #[test]
            fn labels_come_from_edits_and_tokens_and_go_with_the_key() {
                if let Some(store) = $open { fleet::labels_come_from_edits_and_tokens_and_go_with_the_key(&store) }
            }

            #[test]
            fn usage_is_bounded_and_goes_with_the_key_as_a_budget_does() {
                if let Some(store) = $open { fleet::usage_is_bounded_and_goes_with_the_key_as_a_budget_does(&store) }
            }

            #[test]
            fn a_return_is_found_by_its_own_agents_ticket() {
                if let Some(store) = $open { fleet::a_return_is_found_by_its_own_agents_ticket(&store) }
            }

            #[test]
            fn sessions_are_kept_whole() {
                if let Some(store) = $open { sessions::sessions_are_kept_whole(&store) }
            }

            #[test]
            fn logins_are_kept_until_they_are_deleted() {
                if let Some(store) = $open { access::logins_are_kept_until_they_are_deleted(&store) }
            }

            #[test]
            fn an_audit_row_gets_one_outcome_and_outlives_its_job() {
                if let Some(store) = $open { access::an_audit_row_gets_one_outcome_and_outlives_its_job(&store) }
            }

            #[test]
            fn a_history_is_bounded_outlasts_its_jobs_and_goes_with_the_key() {
                if let Some(store) = $open { fleet::a_history_is_bounded_outlasts_its_jobs_and_goes_with_the_key(&store) }
            }

            #[test]
            fn releases_are_read_back_and_a_devices_goes_with_its_key() {
                if let Some(store) = $open { releases::releases_are_read_back_and_a_devices_goes_with_its_key(&store) }
            }
        }
    };
}

backend!(on_sqlite, Some(Database::in_memory(EPOCH).unwrap()));
#[cfg(feature = "postgres")]
backend!(on_postgres, postgres::fresh());

#[test]
fn expired_tokens_make_room_at_the_limit() {
    contract::expired_tokens_make_room_at_the_limit(&Database::in_memory(EPOCH).unwrap());
}

#[test]
fn a_commit_that_is_repeated_changes_nothing() {
    (0..20).for_each(|seed| idempotence::check(&Database::in_memory(EPOCH).unwrap(), seed));
}

fn id(name: &str) -> AgentId {
    name.parse().unwrap()
}

fn commit<const N: usize>(backend: &dyn Backend, writes: [Write; N]) -> store::Result<Applied> {
    backend.commit(&writes.each_ref())
}

/// Changes that are made in this second.
fn at<const N: usize>(second: i64, changes: [Change; N]) -> Write {
    Write::Jobs { changes: changes.into(), stamp: second * 1_000_000 }
}

fn created(jid: u64, targets: &[&str]) -> Change {
    let (request, targets) = (jid.to_le_bytes().into(), targets.iter().map(|it| id(it)).collect());
    Change::Created { jid: Jid(jid), function: "cmd.run".into(), rollout: false, request, targets }
}

fn report(bytes: &[u8]) -> Report {
    Report { status: Status::returned(0), body: Body::Inline(bytes.into()) }
}

fn returned(jid: u64, agent: &str, report: Report) -> Change {
    Change::Ended {
        jid: Jid(jid),
        agent: id(agent),
        outcome: Outcome::Succeeded,
        report: Some(report),
    }
}

fn finished(jid: u64) -> Change {
    Change::Finished { jid: Jid(jid) }
}
