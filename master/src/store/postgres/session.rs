//! One logged-in connection: sends statements together, and waits for their answers.

use std::collections::VecDeque;
use std::error::Error as _;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use smol::stream::StreamExt;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::tls::NoTlsStream;
use tokio_postgres::{AsyncMessage, Client};

use super::socket::{Socket, Stream};
use super::values::{Decoded, Encoded};
use crate::store::Error;
use crate::store::sql::Visit;

type Driver = tokio_postgres::Connection<Stream, NoTlsStream>;
type Answer<'a> = Pin<Box<dyn Future<Output = Result<u64, Trouble>> + 'a>>;

pub(super) struct Request {
    sql: String,
    /// `None` for a script, which may have several statements and gives no rows.
    params: Option<Vec<Encoded>>,
}

impl Request {
    pub fn new(sql: impl Into<String>, params: Vec<Encoded>) -> Self {
        Self { sql: sql.into(), params: Some(params) }
    }

    pub fn script(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), params: None }
    }

    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        1024 + self.params.iter().flatten().map(Encoded::len).sum::<usize>()
    }

    /// Statements have no names, since a pooler may give each transaction another session.
    async fn answer(self, client: &Client, mut visit: Option<Visit<'_>>) -> Result<u64, Trouble> {
        let Some(params) = self.params else {
            client.batch_execute(&self.sql).await?;
            return Ok(0);
        };
        let typed = params.iter().map(|param| (param, param.kind()));
        let mut rows = pin!(client.query_typed_raw(&self.sql, typed).await?);
        while let Some(row) = rows.next().await.transpose()? {
            if let Some(take) = &mut visit
                && !take(&Decoded::new(&row)?)?
            {
                visit = None;
            }
        }
        Ok(rows.rows_affected().unwrap_or_default())
    }
}

/// An error, with what the next attempt should know of it.
pub(super) struct Trouble {
    pub error: Error,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// The server was silent, or the statement ran out of time.
    Slow,
    /// Another transaction held a lock.
    Blocked,
    Other,
}

impl Trouble {
    pub fn of_socket(error: io::Error, silence: Duration) -> Self {
        if error.kind() != io::ErrorKind::TimedOut {
            return Error::Away(error.to_string()).into();
        }
        let error = Error::Away(format!("no answer in {:.1} seconds", silence.as_secs_f64()));
        Self { error, cause: Cause::Slow }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self { error, cause: Cause::Other }
    }
}

impl From<tokio_postgres::Error> for Trouble {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(said) = error.as_db_error() else {
            let source = error.source();
            let words = source.map_or(error.to_string(), |source| format!("{error}: {source}"));
            return Self::from(match source {
                _ if error.is_closed() => Error::Away("the connection was lost".into()),
                Some(source) if source.is::<io::Error>() => Error::Away(words),
                _ if words.ends_with("password missing") => {
                    Error::Failed("the server wants a password; set store_password_file".into())
                }
                _ => Error::Failed(words),
            });
        };
        let cause = match *said.code() {
            SqlState::LOCK_NOT_AVAILABLE => Cause::Blocked,
            SqlState::QUERY_CANCELED => Cause::Slow,
            _ => Cause::Other,
        };
        Self { error: refusal(said), cause }
    }
}

/// The error's detail is left out, since it may quote a row.
fn refusal(said: &DbError) -> Error {
    let (code, words) = (said.code().code(), said.message().to_owned());
    match (code.get(..2).unwrap_or_default(), code) {
        (_, "53100") => Error::Full,
        (_, "XX001" | "XX002") => Error::Damaged(words),
        (_, "3D000") => {
            Error::Failed(format!("{words}; make it with `createdb --owner USER NAME`"))
        }
        (_, "42P07") => Error::Failed(format!("{words}; give pinch a database of its own")),
        (_, "42501" | "3F000") => {
            Error::Failed(format!("{words}; the user in store should own the database"))
        }
        // Bad data, a broken constraint, or a key too long for an index.
        ("22" | "23", _) | (_, "54000") if !words.contains("wraparound") => Error::Conflict(words),
        // PgBouncer has one code for all its errors.
        ("08", _) if words.contains("authentication failed") || words.contains("no such") => {
            Error::Failed(words)
        }
        // The connection, a read-only or timed-out transaction, a deadlock, a lack of resources, a
        // lock, or a server that is stopping or starting.
        ("08" | "25" | "40" | "53" | "55" | "57", _) => Error::Away(words),
        _ => Error::Failed(words),
    }
}

pub(super) struct Session {
    socket: Socket,
    client: Client,
    driver: Driver,
}

impl Session {
    pub fn new(socket: Socket, (client, driver): (Client, Driver)) -> Self {
        Self { socket, client, driver }
    }

    /// Says goodbye, or the server would log a broken connection.
    pub fn close(self) {
        let Self { socket, client, driver } = self;
        drop(client);
        let _ = socket.run(Duration::ZERO, driver);
    }

    /// Gives the count of the last request, whose rows go to `visit`. After an error the session is
    /// in no known state.
    pub fn exchange(
        &mut self,
        mut requests: Vec<Request>,
        silence: Duration,
        visit: Visit<'_>,
    ) -> Result<u64, Trouble> {
        let Self { socket, client, driver } = self;
        let (client, last) = (&*client, requests.pop());
        let mut unsent = VecDeque::<Answer<'_>>::new();
        unsent.extend(requests.into_iter().map(|it| Box::pin(it.answer(client, None)) as Answer));
        unsent.extend(last.map(|it| Box::pin(it.answer(client, Some(visit))) as Answer));
        let (mut awaited, mut count) = (VecDeque::new(), 0);
        let all = poll_fn(|cx| {
            // The first poll of each hands it to the driver. None can be answered yet.
            for mut answer in unsent.drain(..) {
                if let Poll::Ready(Err(trouble)) = answer.as_mut().poll(cx) {
                    return Poll::Ready(Err(trouble));
                }
                awaited.push_back(answer);
            }
            let lost = loop {
                match driver.poll_message(cx) {
                    Poll::Pending => break None,
                    Poll::Ready(Some(Ok(message))) => check(&message)?,
                    Poll::Ready(Some(Err(error))) => break Some(Trouble::from(error)),
                    Poll::Ready(None) => break Some(Error::Away("it has hung up".into()).into()),
                }
            };
            while let Some(answer) = awaited.front_mut() {
                let Poll::Ready(answered) = answer.as_mut().poll(cx) else {
                    return lost.map_or(Poll::Pending, |trouble| Poll::Ready(Err(trouble)));
                };
                count = answered?;
                awaited.pop_front();
            }
            Poll::Ready(Ok(count))
        });
        socket.run(silence, all).map_err(|error| Trouble::of_socket(error, silence))?
    }
}

/// When the wait for a synchronous replica is cancelled, the commit succeeds with only a warning.
/// That is known by where it comes from, since its words depend on the server's language.
fn check(message: &AsyncMessage) -> Result<(), Error> {
    match message {
        AsyncMessage::Notice(notice) if notice.file() == Some("syncrep.c") => {
            Err(Error::Away("the synchronous replica has not confirmed a commit".into()))
        }
        _ => Ok(()),
    }
}
