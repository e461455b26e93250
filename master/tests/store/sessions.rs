//! What any backend must do for shell sessions.

use pinch_master::store::{Backend, ShellId, ShellRow, Write};

use crate::{commit, id};

pub fn sessions_are_kept_whole(backend: &dyn Backend) {
    let open = |number, started| ShellRow {
        id: ShellId(number),
        agent: id("pi"),
        user: "ann".into(),
        account: "file:ann".into(),
        purpose: vec![0, 255],
        what: "terminal: sh".into(),
        started,
        ended: None,
        outcome: String::new(),
        recorded: None,
    };
    let ended =
        ShellRow { ended: Some(9), outcome: "exit code 0".into(), recorded: Some(7), ..open(2, 3) };
    for _ in 0..2 {
        let rows = [open(1, 2), open(u64::MAX, 1), open(2, 3), open(3, 4), ended.clone()];
        let [a, b, c, d, e] = rows.map(|row| Write::PutShell(row.into()));
        commit(backend, [a, b, c, d, e, Write::DeleteShell(ShellId(3))]).unwrap();
        assert_eq!(backend.reads().shells(false).unwrap(), [open(u64::MAX, 1), open(1, 2)]);
        assert_eq!(backend.reads().shells(true).unwrap(), std::slice::from_ref(&ended));
    }
}
