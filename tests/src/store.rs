//! The database of a fleet's master, where the tests are run on PostgreSQL.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use crate::Postgres;

/// With this set to `postgres`, each fleet whose config names no `store` gets a database there.
const CHOICE: &str = "PINCH_TEST_STORE";

/// Shared by the fleets that there are, and stopped with the last.
static SERVER: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());

pub fn is_on_postgres() -> bool {
    match std::env::var(CHOICE).unwrap_or_default().as_str() {
        "postgres" => true,
        "" | "sqlite" => false,
        other => panic!("{CHOICE} is sqlite or postgres, not {other:?}"),
    }
}

/// It is removed when dropped.
pub struct Database {
    server: Arc<Postgres>,
    name: String,
}

impl Database {
    /// `None` where the tests are run on SQLite.
    pub(crate) fn chosen() -> Option<Self> {
        is_on_postgres().then_some(())?;
        let mut shared = SERVER.lock().expect("no test fails while it starts the server");
        let start = || Postgres::start_with("fsync = off\nmax_connections = 500");
        let server =
            shared.upgrade().unwrap_or_else(|| start().expect("PostgreSQL is installed").into());
        *shared = Arc::downgrade(&server);
        drop(shared);
        let name = format!("fleet{}", fastrand::u64(..));
        server.database(&name);
        Some(Self { server, name })
    }

    pub fn url(&self) -> String {
        self.server.url_of(&self.name)
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.server.sql_in(&self.name, sql)
    }

    /// Spares the next master its wait for the lease of one that was killed.
    pub(crate) fn end_lease(&self) {
        self.sql(
            "DO 'BEGIN UPDATE lease SET expiry = now(); EXCEPTION WHEN undefined_table THEN END'",
        );
    }

    pub(crate) fn dump(&self) -> String {
        self.server.dump(&self.name)
    }

    pub(crate) fn restore(&self, dump: &Path) {
        self.server.sql(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
        self.server.database(&self.name);
        self.server.restore(&self.name, dump);
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.server.sql(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
        }
    }
}
