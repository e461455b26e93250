//! Transactions, their fence, and trying again when the server has gone away.

use std::cell::{Cell as Shared, RefCell};
use std::ops::Deref;
use std::time::{Duration, Instant};

use super::commits::Progress;
use super::dial::{APPLICATION, dial};
use super::session::{Cause, Request, Session};
use super::values::Encoded;
use super::{Server, statement};
use crate::limits::{
    DATABASE_AGAIN, DATABASE_PIPELINE_BYTES, IDLE_TRANSACTION_TIME, LONGEST_DATABASE_SILENCE,
    PAGE_BYTES,
};
use crate::store::sql::{Cell, Cells, Row, Sets, Sql, Transaction, Visit, VisitEach, params};
use crate::store::{Error, Result};

/// Taking the lease changes its key, and so waits for this lock, while renewing it does not. The
/// write to `master` makes a commit that is tried again wait until the first try's fate is settled,
/// and then for a synchronous replica, even if it has nothing else left to write.
const FENCE: &str = "UPDATE master SET commits = commits + 1
                     WHERE EXISTS (SELECT FROM lease WHERE term = ? FOR KEY SHARE)
                     RETURNING last_event, commits";

/// Ends the transactions of masters that fell silent in the middle of a message. The server's own
/// timeouts do not cover that moment.
const EVICT: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                     WHERE datname = current_database() AND usename = current_user
                         AND application_name = ? AND backend_xid IS NOT NULL
                         AND wait_event_type = 'Client'
                         AND query_start < now() - ? * interval '1 millisecond'";

/// The rows of a lazy query that are fetched first, and the most at once.
const FETCHED: (usize, usize) = (64, 1024);

/// One connection to the server, made again whenever it has been lost. Each call blocks.
pub struct Connection {
    pub(super) server: Server,
    term: Option<u64>,
    session: RefCell<Option<Session>>,
    /// Statements of the open transaction that wait for company, and their weight.
    queued: RefCell<(Vec<Request>, usize)>,
    is_in_transaction: Shared<bool>,
    /// The event counter, as the open or the last transaction of the term has it.
    last_event: Shared<Option<u64>>,

    /// The index of the host to try first.
    host: Shared<usize>,
    /// It doubles when it runs out, up to `longest_silence`, so that a slow commit ends at last.
    silence: Shared<Duration>,
    longest_silence: Duration,
    was_blocked: Shared<bool>,
    away_since: Shared<Option<Instant>>,
    /// Until then, calls fail with this and do not dial.
    rest: RefCell<Option<(Instant, Error)>>,
}

impl Deref for Connection {
    type Target = dyn Sql;

    fn deref(&self) -> &Self::Target {
        self
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            session.close();
        }
    }
}

impl Connection {
    pub(super) fn new(server: Server, term: Option<u64>) -> Self {
        Self {
            term,
            session: None.into(),
            queued: RefCell::default(),
            is_in_transaction: false.into(),
            last_event: None.into(),
            host: 0.into(),
            silence: server.silence.into(),
            longest_silence: LONGEST_DATABASE_SILENCE.max(server.silence),
            was_blocked: false.into(),
            away_since: None.into(),
            rest: None.into(),
            server,
        }
    }

    /// Its patience never grows.
    pub(super) fn for_short_statements(mut self) -> Self {
        self.longest_silence = self.server.silence;
        self
    }

    /// Enqueues several statements that have no parameters, in a transaction.
    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.push(Request::script(sql))
    }

    fn connect(&self) -> Result<()> {
        if self.session.borrow().is_some() {
            return Ok(());
        } else if let Some((_, error)) =
            self.rest.borrow().as_ref().filter(|it| Instant::now() < it.0)
        {
            return Err(error.clone());
        }
        let (url, began) = (&self.server.url, Instant::now());
        let dialled = dial(url, self.host.get(), url.dial_time.min(self.server.silence));
        let dialled = dialled.map_err(|error| match error {
            // Whatever keeps the coordinator out, its last commit may still have happened.
            Error::Failed(why) if self.term.is_some() => Error::Away(why),
            other => other,
        });
        // Reads wait in line, and each must not wait out a silent host by itself.
        let (session, host) = dialled.inspect_err(|error| {
            let until = Instant::now() + (began.elapsed() / 4).min(Duration::from_secs(1));
            self.rest.replace(Some((until, error.clone())));
        })?;
        self.host.set(host);
        self.session.replace(Some(session));
        if self.was_blocked.take() {
            let idle = IDLE_TRANSACTION_TIME.as_millis() as i64;
            self.exchange(request(EVICT, &params![APPLICATION, idle]), &mut |_| Ok(true))?;
        }
        Ok(())
    }

    /// Makes attempts, each with a session, while the server is away and `may_repeat` says so.
    fn trying<T>(
        &self,
        may_repeat: &Shared<bool>,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        loop {
            let (began, was_connected) = (Instant::now(), self.session.borrow().is_some());
            let outcome = self.connect().and_then(|()| attempt());
            let Err(error @ Error::Away(_)) = &outcome else {
                self.away_since.set(None);
                self.silence.set(self.server.silence);
                return outcome;
            };
            log::debug!("{error}");
            let since = self.away_since.get().unwrap_or(began);
            self.away_since.set(Some(since));
            // A connection that was closed while it was idle says nothing of the server now.
            let was_stale = was_connected && began.elapsed() < self.server.silence / 4;
            if !may_repeat.get() || !was_stale && since.elapsed() >= self.server.wait {
                return outcome;
            } else if !was_stale {
                std::thread::sleep(DATABASE_AGAIN);
            }
        }
    }

    /// Sends what is queued and then `last`, and waits for all of it. An error ends the session, and
    /// with it any transaction.
    fn exchange(&self, last: Request, visit: Visit<'_>) -> Result<u64> {
        let (mut requests, _) = self.queued.take();
        requests.push(last);
        let lost = || Error::Failed("a transaction went on after an error".into());
        let mut session = self.session.take().ok_or_else(lost)?;
        let trouble = match session.exchange(requests, self.silence.get(), visit) {
            Ok(count) => {
                self.session.replace(Some(session));
                return Ok(count);
            }
            Err(trouble) => trouble,
        };
        let (hosts, host) = (&self.server.url.hosts, self.host.get());
        self.was_blocked.set(trouble.cause == Cause::Blocked);
        if trouble.cause == Cause::Slow {
            self.silence.set(self.longest_silence.min(2 * self.silence.get()));
            self.host.set((host + 1) % hosts.len());
        }
        Err(match trouble.error {
            Error::Away(why) => Error::Away(format!("{}: {why}", hosts[host])),
            other => other,
        })
    }

    fn push(&self, request: Request) -> Result<()> {
        let mut queued = self.queued.borrow_mut();
        queued.1 += request.weight();
        if queued.1 < DATABASE_PIPELINE_BYTES {
            queued.0.push(request);
            return Ok(());
        }
        drop(queued);
        self.exchange(request, &mut |_| Ok(true)).map(drop)
    }

    /// Outside a transaction it is asked again after trouble, unless a row has been given out.
    fn ask(&self, request: impl Fn() -> Request, visit: Visit<'_>) -> Result<()> {
        if self.is_in_transaction.get() {
            return self.exchange(request(), visit).map(drop);
        }
        let may_repeat = Shared::new(true);
        let mut visit = |row: &Row<'_>| {
            may_repeat.set(false);
            visit(row)
        };
        self.trying(&may_repeat, || self.exchange(request(), &mut visit).map(drop))
    }

    /// Gives a write a transaction of its own, if it is in none.
    fn writing<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        if self.is_in_transaction.get() { write() } else { self.transaction(write) }
    }

    /// Its settings are the transaction's and not the session's, which a pooler would not keep.
    fn begin(&self, kind: Transaction) -> String {
        let (idle, silence) = (IDLE_TRANSACTION_TIME.as_millis(), self.silence.get().as_millis());
        // Statistics from one job to a whole fleet would have every later job read all its targets.
        let limits = format!(
            "SET LOCAL idle_in_transaction_session_timeout = {idle};
             SET LOCAL statement_timeout = {silence};
             SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
        );
        if kind == Transaction::Snapshot {
            return format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {limits}");
        }
        let lock = idle.min(silence / 2);
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {limits}; SET LOCAL lock_timeout = {lock};
             SET LOCAL client_min_messages = warning;
             SELECT set_config('synchronous_commit', 'on', true)
             WHERE current_setting('synchronous_commit') = 'off'"
        )
    }

    fn attempt(&self, kind: Transaction, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.script(&self.begin(kind))?;
        let commit = || self.exchange(Request::script("COMMIT"), &mut |_| Ok(true)).map(drop);
        if kind != Transaction::Fenced {
            return work().and_then(|()| commit());
        }
        let (commits, term) = (&self.server.commits, self.term.ok_or(Error::Deposed)?);
        let seen = commits.seen();
        // Nothing else is sent until the locks are held, so no lost connection can commit later.
        let found = self.rows(FENCE, params![term], |row| Ok((row.get(0)?, row.get::<u64>(1)?)))?;
        let &(last_event, count) = found.first().ok_or(Error::Deposed)?;
        if (Progress { term, commits: count - 1 }).is_behind(seen) {
            let paused = self.end_term_after_loss(seen)?;
            commit()?;
            commits.start_over(paused);
            return Err(Error::Deposed);
        }
        self.last_event.set(Some(last_event));
        work()?;
        commits.watch(commit)?;
        commits.see(Progress { term, commits: count });
        Ok(())
    }
}

fn request(sql: &str, params: &[Cell<'_>]) -> Request {
    Request::new(statement::plain(sql), Encoded::all(params))
}

/// The one set, if there is only one. Its plain statement is quicker to plan.
fn only<'a>(sets: &Sets<'a>) -> Option<&'a [Cell<'a>]> {
    sets.clone().next().filter(|_| sets.len() == 1)
}

/// A row without its first column.
struct Rest<'a>(&'a Row<'a>);

impl Cells for Rest<'_> {
    fn cell(&self, column: usize) -> Cell<'_> {
        self.0.cell(column + 1)
    }
}

/// The index of the set that a row is from, of `count`.
fn set_of(row: &Row<'_>, count: usize) -> Result<usize> {
    let index = row.get::<u64>(0)?.wrapping_sub(1) as usize;
    (index < count).then_some(index).ok_or_else(|| Error::Failed("a row answers nothing".into()))
}

impl Sql for Connection {
    fn within(&self, kind: Transaction, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.trying(&true.into(), || {
            self.is_in_transaction.set(true);
            let outcome = self.attempt(kind, work);
            self.is_in_transaction.set(false);
            if outcome.is_err() {
                self.last_event.set(None);
                self.queued.take();
                let _ = self.exchange(Request::script("ROLLBACK"), &mut |_| Ok(true));
            }
            outcome
        })
    }

    fn execute(&self, sql: &str, params: &[Cell<'_>]) -> Result<usize> {
        self.writing(|| Ok(self.exchange(request(sql, params), &mut |_| Ok(true))? as usize))
    }

    fn enqueue(&self, sql: &str, params: &[Cell<'_>]) -> Result<()> {
        self.writing(|| self.push(request(sql, params)))
    }

    fn query(&self, sql: &str, params: &[Cell<'_>], visit: Visit<'_>) -> Result<()> {
        self.ask(|| request(sql, params), visit)
    }

    fn query_lazily(&self, sql: &str, params: &[Cell<'_>], visit: Visit<'_>) -> Result<()> {
        if !self.is_in_transaction.get() {
            return self.query(sql, params, visit);
        }
        self.push(request(&format!("DECLARE page NO SCROLL CURSOR FOR {sql}"), params))?;
        let (mut wanted, mut goes_on) = (FETCHED.0, true);
        while goes_on {
            let (mut count, mut bytes) = (0, 1);
            self.exchange(request(&format!("FETCH {wanted} FROM page"), &[]), &mut |row| {
                count += 1;
                bytes += (0..16).map(|column| row.bytes(column).len()).sum::<usize>();
                goes_on = visit(row)?;
                Ok(goes_on)
            })?;
            goes_on &= count == wanted;
            wanted = (PAGE_BYTES * count / bytes).clamp(1, FETCHED.1.min(3 * wanted));
        }
        self.script("CLOSE page")
    }

    fn enqueue_each(&self, sql: &str, sets: Sets<'_>) -> Result<()> {
        match only(&sets) {
            Some(params) => self.enqueue(sql, params),
            None if sets.len() == 0 => Ok(()),
            None => self.writing(|| {
                self.push(Request::new(statement::for_each(sql), Encoded::arrays(&sets)))
            }),
        }
    }

    fn execute_each(&self, sql: &str, sets: Sets<'_>) -> Result<Vec<bool>> {
        if let Some(params) = only(&sets) {
            return Ok(vec![self.execute(sql, params)? > 0]);
        }
        self.writing(|| {
            let mut changed = vec![false; sets.len()];
            let request = Request::new(statement::for_each_counted(sql), Encoded::arrays(&sets));
            self.exchange(request, &mut |row| {
                changed[set_of(row, sets.len())?] = true;
                Ok(true)
            })?;
            Ok(changed)
        })
    }

    fn query_each(&self, sql: &str, sets: Sets<'_>, visit: VisitEach<'_>) -> Result<()> {
        if let Some(params) = only(&sets) {
            return self.query(sql, params, &mut |row| visit(0, row));
        }
        let request = || Request::new(statement::for_each(sql), Encoded::arrays(&sets));
        self.ask(request, &mut |row| visit(set_of(row, sets.len())?, &Rest(row)))
    }

    fn last_event(&self) -> Result<u64> {
        self.last_event.get().map_or_else(|| self.number("SELECT last_event FROM master"), Ok)
    }

    fn note_last_event(&self, position: u64) -> Result<()> {
        self.last_event.set(Some(position));
        self.send("UPDATE master SET last_event = ?", params![position])
    }

    fn confirm(&self) -> Result<()> {
        self.server.commits.confirm()
    }
}
