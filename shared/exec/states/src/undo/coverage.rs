//! Which states can be undone, and which are run again afterwards.

use pinch_sls::compile::{Chunk, Kind};

/// Modules whose built-in states log an inverse for all that they change, or change nothing. What
/// any other changes is reported as not undone, though the files that pinch wrote for it go back.
const UNDONE: &str = "acl alias alternatives apache_conf apache_module apache_site archive cron \
    file grains host http ini iptables logrotate loop nftables raspi saltutil service ssh_auth \
    ssh_known_hosts sysctl system test timezone";

pub(super) fn is_undone(chunk: &Chunk) -> bool {
    UNDONE.split(' ').any(|module| module == chunk.module)
}

/// Whether a state that reacts to another in this way does so again when that one is undone.
pub(super) fn runs_again(chunk: &Chunk, kind: Kind) -> bool {
    match kind {
        // A reboot has a rule of its own, and the other two only tell of a change.
        Kind::Watch | Kind::WatchAny | Kind::Listen => {
            !matches!(&*chunk.module, "system" | "event" | "test")
        }
        Kind::Onchanges | Kind::OnchangesAny => matches!(&*chunk.module, "cmd" | "module"),
        _ => false,
    }
}

/// How the operator knows a step. Its name may be a secret, which its ID is not.
pub(super) fn label(chunk: &Chunk) -> String {
    format!("{} ({}.{})", chunk.id, chunk.module, chunk.function)
}
