//! The check that judges a job on its device: it must come to pass, and then keep passing.

use std::time::Duration;

use pinch_link::now;
use pinch_runtime::{Args, Cx, Result, fail};
use pinch_value::{Map, Value, map};

use crate::limits::{HEALTH_CHECK_TIME, HEALTH_INTERVAL, LONGEST_HEALTH_INTERVAL};

#[derive(Clone, Debug, Default)]
pub struct Health {
    /// For the shell.
    pub command: String,
    /// How long it may take to pass for the first time.
    pub timeout: Duration,
    /// How long it must keep passing after that.
    pub soak: Duration,
    /// How long a check that is run only once may take.
    pub limit: Option<Duration>,
}

/// What follows from one run of the command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Healthy,
    /// It has not passed in time.
    Unhealthy,
    /// It has failed this long after it first passed.
    Relapsed(Duration),
    /// It is to be run again after this long.
    Undecided(Duration),
}

/// Decides from the command's results, and does no waiting.
pub struct Examination {
    /// The end of the timeout or, once the command has passed, of the soak.
    due: Duration,
    soak: Duration,
    has_passed: bool,
}

impl Examination {
    pub fn begin(health: &Health, now: Duration) -> Self {
        Self { due: now + health.timeout, soak: health.soak, has_passed: false }
    }

    pub fn note(&mut self, passes: bool, now: Duration) -> Finding {
        if passes && !self.has_passed {
            (self.has_passed, self.due) = (true, now + self.soak);
        }
        let left = self.due.saturating_sub(now);
        let interval = match (self.has_passed, passes) {
            (true, false) => return Finding::Relapsed(now + self.soak - self.due),
            (true, true) if left.is_zero() => return Finding::Healthy,
            (false, _) if left.is_zero() => return Finding::Unhealthy,
            (true, true) => (self.soak / 300).clamp(HEALTH_INTERVAL, LONGEST_HEALTH_INTERVAL),
            (false, _) => HEALTH_INTERVAL,
        };
        Finding::Undecided(interval.min(left))
    }
}

impl Health {
    /// Takes its keys out of a job's options. Times are in milliseconds.
    pub fn take(options: &mut Map) -> Option<Self> {
        let mut time = |key| {
            let given = options.remove(key).as_ref().and_then(Value::as_int);
            Duration::from_millis(given.unwrap_or_default().max(0) as u64)
        };
        let (timeout, soak) = (time("health_timeout"), time("soak"));
        let command = options.remove("health_check")?.as_str()?.into();
        Some(Self { command, timeout, soak, limit: None })
    }

    /// The reverse of [`take`](Self::take).
    pub fn add_to(&self, options: &mut Map) {
        options.insert("health_check", &self.command);
        options.insert("health_timeout", self.timeout.as_millis() as u64);
        options.insert("soak", self.soak.as_millis() as u64);
    }

    /// Whether the command may be run more than once.
    pub fn is_repeated(&self) -> bool {
        !(self.timeout.is_zero() && self.soak.is_zero())
    }

    /// Blocks until the device is found healthy, or not.
    pub fn check(&self, cx: &Cx) -> Result<()> {
        let mut examination = Examination::begin(self, now());
        loop {
            let ran = self.run(cx);
            match (examination.note(ran.is_ok(), now()), ran) {
                (Finding::Undecided(wait), _) => std::thread::sleep(wait),
                (Finding::Relapsed(after), Err(error)) => {
                    fail!("{} s into its soak: {error}", after.as_secs())
                }
                (Finding::Unhealthy, Err(error)) if !self.timeout.is_zero() => {
                    fail!("for {} s, and last with {error}", self.timeout.as_secs())
                }
                (_, ran) => return ran,
            }
        }
    }

    fn run(&self, cx: &Cx) -> Result<()> {
        let mut named =
            map! { "cmd" => &self.command, "python_shell" => true, "redirect_stderr" => true };
        // One that hangs must not outlast the times that it was given.
        if self.is_repeated() {
            let limit = if self.timeout.is_zero() { HEALTH_CHECK_TIME } else { self.timeout };
            named.insert("timeout", limit.as_secs().max(1));
        } else if let Some(limit) = self.limit {
            named.insert("timeout", limit.as_secs());
        }
        // By way of `cmd`, so that for a proxied device it is the driver that runs it.
        let ran = cx.call("cmd.run_all", Args::named(named))?;
        let output = ran.get("stdout").map(Value::to_string).unwrap_or_default();
        match (ran.get("retcode").and_then(Value::as_int), output.trim()) {
            (Some(0), _) => Ok(()),
            (Some(code), "") => fail!("exit code {code}"),
            (Some(code), output) => fail!("exit code {code}: {output}"),
            (None, _) => fail!("cmd.run_all gave no retcode"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The finding for an app that is up in these seconds, and the second at which it is made.
    fn examine(timeout: u64, soak: u64, up: std::ops::Range<u64>) -> (Finding, u64) {
        let [timeout, soak] = [timeout, soak].map(Duration::from_secs);
        let (health, mut now) = (Health { timeout, soak, ..Health::default() }, Duration::ZERO);
        let mut examination = Examination::begin(&health, now);
        loop {
            match examination.note(up.contains(&now.as_secs()), now) {
                Finding::Undecided(wait) => now += wait,
                finding => return (finding, now.as_secs()),
            }
        }
    }

    #[test]
    fn the_soak_begins_with_the_first_pass_and_ends_with_a_check() {
        assert_eq!(examine(0, 0, 0..1), (Finding::Healthy, 0));
        assert_eq!(examine(0, 10, 1..99), (Finding::Unhealthy, 0));
        assert_eq!(examine(20, 0, 20..99), (Finding::Healthy, 20));
        assert_eq!(examine(20, 0, 21..99), (Finding::Unhealthy, 20));
        assert_eq!(examine(20, 10, 4..99), (Finding::Healthy, 14));
        assert_eq!(examine(20, 10, 4..6), (Finding::Relapsed(Duration::from_secs(2)), 6));
        assert_eq!(examine(0, 3601, 0..3601), (Finding::Relapsed(Duration::from_secs(3601)), 3601));
    }
}
