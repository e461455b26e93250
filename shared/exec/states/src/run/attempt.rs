//! Calls one chunk, with all that any state may ask for around the call.

use std::time::Duration;

use pinch_runtime::{Cx, Error, ErrorKind, FromArg, Report, Result, Step, process};
use pinch_sls::compile::Chunk;
use pinch_value::{Map, Value, did_you_mean, map};
use rustix::fs::Mode;

use super::callee::{Callee, Findings};
use super::guard::{self, Decision};
use super::slot;
use crate::functions::disable::why_disabled;
use crate::limits::ATTEMPTS_SHOWN;

/// In a report's extra keys: the watch handler is not to be called.
pub(crate) const SKIP_WATCH: &str = "skip_watch";

/// In a report's extra keys: its changes, such as enabling a service, do not do the handler's work.
const FORCE_WATCH: &str = "force_mod_watch";

#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub cx: &'a Cx,
    pub chunk: &'a Chunk,
    pub test: bool,
}

impl Attempt<'_> {
    /// Calls the state, and then its watch handler if `watched` changed and the state did not.
    pub fn apply(self, watched: &[&Chunk]) -> Report {
        self.checked(|callee| {
            let mut report = self.retried(&|| self.guarded(&|| self.verified(callee, None)));
            let is_forced = report.extra.remove(FORCE_WATCH).is_some_and(|it| it.truthy());
            let is_due =
                is_forced || report.changes.is_empty() && !report.extra.contains(SKIP_WATCH);
            if watched.is_empty() || !is_due {
                return report;
            }
            let mut handled = self.with_handler(callee, |handler| {
                self.retried(&|| self.verified(handler, Some(watched)))
            });
            if is_forced {
                handled.comment = format!("{}\n{}", report.comment, handled.comment);
                report.changes.extend(handled.changes);
                handled.changes = report.changes;
            }
            handled
        })
    }

    /// Calls the watch handler alone.
    pub fn react(self) -> Report {
        self.checked(|callee| {
            self.with_handler(callee, |it| {
                self.retried(&|| self.guarded(&|| self.verified(it, Some(&[]))))
            })
        })
    }

    /// Finds out whether the state would change anything.
    pub fn probe(self) -> Report {
        let probe = Self { test: true, ..self };
        probe.checked(|callee| {
            probe.guarded(&|| probe.call(callee, None)).unwrap_or_else(|error| self.failure(&error))
        })
    }

    /// A state that is wrongly written fails, even where a guard would have skipped it.
    fn checked(self, work: impl FnOnce(&Callee) -> Report) -> Report {
        let function = format!("{}.{}", self.chunk.module, self.chunk.function);
        if let Some(why) = why_disabled(self.cx, "function", &function) {
            return Report::failed(why);
        }
        match Callee::find(self.cx, self.chunk) {
            Ok(callee) => {
                let Findings { errors, warnings } = callee.check(self.cx, self.chunk);
                let mut report = if errors.is_empty() {
                    work(&callee)
                } else {
                    Report::failed(errors.join("\n"))
                };
                warnings.into_iter().for_each(|warning| report.warn(warning));
                report
            }
            Err(why) => Report::failed(why),
        }
    }

    fn with_handler(self, callee: &Callee, work: impl FnOnce(&Callee) -> Report) -> Report {
        callee.handler(self.cx, self.chunk).map_or_else(Report::failed, |it| work(&it))
    }

    /// An error that another try would only repeat. It is placed, since the user must edit the SLS.
    fn failure(self, error: &Error) -> Report {
        let mut report = Report::failed(format!("{}: {error}", self.chunk.place(None)));
        report.extra.insert(SKIP_WATCH, true);
        report
    }

    fn retried(self, once: &dyn Fn() -> Result<Report>) -> Report {
        let retried = match self.chunk.low.get("retry") {
            None | Some(Value::Null | Value::Bool(false)) => once(),
            Some(given) => Retry::parse(given).and_then(|retry| retry.run(self.test, once)),
        };
        retried.unwrap_or_else(|error| self.failure(&error))
    }

    fn guarded(self, work: &dyn Fn() -> Result<Report>) -> Result<Report> {
        let mut report = match guard::decide(self.cx, self.chunk)? {
            Decision::Run => return work(),
            Decision::Skip(reason) => Report::unchanged(reason),
            // In a test run the guard's folder or user may be yet to be made.
            Decision::Unknown(why) if self.test => {
                let mut report = work()?;
                report.warn(why);
                return Ok(report);
            }
            Decision::Unknown(why) => Report::failed(why),
        };
        report.extra.insert(SKIP_WATCH, true);
        Ok(report)
    }

    /// Lets `check_cmd` have the last word, unless the state has its own use for that argument.
    fn verified(self, callee: &Callee, watched: Option<&[&Chunk]>) -> Result<Report> {
        let mut report = self.call(callee, watched)?;
        if callee.declares("check_cmd") {
            return Ok(report);
        }
        // Whatever comes of it, the changes were made and must still be reported.
        match guard::verdict(self.cx, self.chunk) {
            Ok(None) => {}
            Ok(Some(passed)) => {
                let verdict = if passed { "succeeded" } else { "failed" };
                report.result = Some(passed);
                report.comment = format!("check_cmd determined the state {verdict}");
            }
            Err(error) => report = Report { changes: report.changes, ..self.failure(&error) },
        }
        Ok(report)
    }

    /// With `watched`, the callee is a watch handler. Only wrong arguments are an `Err`.
    fn call(self, callee: &Callee, watched: Option<&[&Chunk]>) -> Result<Report> {
        let Self { cx, chunk, test } = self;
        let mut arguments = callee.arguments(chunk);
        let handler_low = watched.map(|watched| {
            if callee.takes(chunk, "sfun") {
                arguments.insert("sfun", &chunk.function);
            }
            let brief = |it: &&Chunk| map! { "state" => &it.module, "__id__" => &it.id };
            let mut low = chunk.low.clone();
            low.insert(
                "__reqs__",
                map! { "watch" => watched.iter().map(brief).collect::<Value>() },
            );
            low
        });
        let saltenv = chunk.low.str("saltenv").or(callee.older_saltenv(chunk));
        let step = Step {
            cx,
            id: &chunk.id,
            sls: chunk.sls().unwrap_or_default(),
            saltenv: saltenv.or(chunk.low.str("__env__")).unwrap_or("base"),
            test,
            low: handler_low.as_ref().unwrap_or(&chunk.low),
        };
        let called = slot::fill(cx, &mut arguments).and_then(|()| {
            let _surroundings = Surroundings::enter(cx, chunk, callee)?;
            callee.run(&step, arguments)
        });
        match called {
            Err(error) if error.kind != ErrorKind::Invalid => {
                Ok(Report::failed(error.into_message()))
            }
            called => called,
        }
    }
}

/// The `umask` and `runas` of a state that does not deal with them itself, until dropped.
struct Surroundings<'a> {
    cx: &'a Cx,
    umask: Option<Mode>,
    user: Option<Option<String>>,
}

impl<'a> Surroundings<'a> {
    fn enter(cx: &'a Cx, chunk: &Chunk, callee: &Callee) -> Result<Self> {
        let given = |name| {
            let value = chunk.low.get(name).filter(|it| !it.is_null() && !callee.declares(name));
            value.map(Value::to_string)
        };
        let umask = given("umask").map(|digits| {
            let bits = u32::from_str_radix(&digits, 8).ok().filter(|bits| *bits <= 0o777);
            bits.ok_or_else(|| Error::invalid(format!("umask {digits} is not three octal digits")))
        });
        Ok(Self {
            cx,
            umask: umask.transpose()?.map(|bits| rustix::process::umask(Mode::from_raw_mode(bits))),
            user: given("runas").map(|user| process::set_default_user(cx, Some(user))),
        })
    }
}

impl Drop for Surroundings<'_> {
    fn drop(&mut self) {
        if let Some(umask) = self.umask {
            rustix::process::umask(umask);
        }
        if let Some(user) = self.user.take() {
            process::set_default_user(self.cx, user);
        }
    }
}

struct Retry {
    until: bool,
    attempts: u32,
    interval: Duration,
    splay: Duration,
}

impl Retry {
    fn parse(given: &Value) -> Result<Self> {
        const KEYS: [&str; 4] = ["until", "attempts", "interval", "splay"];
        let given = match given {
            Value::Map(given) => given,
            // A list is a common slip, for which Salt falls back on its defaults.
            Value::List(items) => &items.iter().filter_map(Value::as_map).flatten().collect(),
            _ => &Map::new(),
        };
        if let Some(key) = given.keys().map(Value::to_string).find(|it| !KEYS.contains(&&**it)) {
            let hint = did_you_mean(&key, KEYS);
            return Err(Error::invalid(format!("retry has no setting '{key}'{hint}")));
        }
        Ok(Self {
            until: setting(given, "until", true)?,
            attempts: setting(given, "attempts", 2)?,
            interval: setting(given, "interval", Duration::from_secs(30))?,
            splay: setting(given, "splay", Duration::ZERO)?,
        })
    }

    fn run(&self, test: bool, once: &dyn Fn() -> Result<Report>) -> Result<Report> {
        let mut report = once()?;
        if test {
            let Self { attempts, interval, .. } = self;
            report.comment +=
                &format!("  The state would be tried {attempts} times, {interval:?} apart");
            return Ok(report);
        }
        let (mut history, mut earlier) = (String::new(), 0);
        while report.result != Some(self.until) && earlier + 1 < self.attempts as usize {
            earlier += 1;
            if earlier <= ATTEMPTS_SHOWN {
                let (result, comment) = (Value::from(report.result), &report.comment);
                history += &format!(
                    "Attempt {earlier}: Returned a result of \"{result}\", with the following \
                     comment: \"{comment}\"\n"
                );
            }
            std::thread::sleep(self.interval + self.splay.mul_f64(fastrand::f64()));
            report = once()?;
        }
        if earlier > ATTEMPTS_SHOWN {
            history += &format!("{} further attempts are not shown\n", earlier - ATTEMPTS_SHOWN);
        }
        report.comment.insert_str(0, &history);
        Ok(report)
    }
}

fn setting<T: FromArg>(given: &Map, name: &str, default: T) -> Result<T> {
    let Some(value) = given.get(name) else { return Ok(default) };
    let mistyped = || Error::invalid(format!("retry's {name} must be {}", T::EXPECTED));
    T::from_arg(value.clone()).ok_or_else(mistyped)
}
