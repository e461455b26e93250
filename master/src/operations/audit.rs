//! Writes the audit log. A row is queued before its action begins, and the store commits in order,
//! so nothing that an action stores is durable without its row.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pinch_proto::{AgentId, Jid};
use pinch_value::json::{self, Style};
use pinch_value::{Map, Value, map};

use super::permissions;
use super::{Action, Principal, Refusal};
use crate::events::{hide_pillar, weight};
use crate::limits::{ANONYMOUS_AUDIT_ROWS, AUDIT_ARGUMENT_BYTES, AUDIT_TEXT_BYTES};
use crate::runtime::Runtime;
use crate::store::{AuditRow, STARTED, Store, Write};

pub(super) struct Audit {
    runtime: Runtime,
    store: Store,
    last_stamp: Cell<i64>,
    /// The last minute in which anonymous refusals got rows, and how many did.
    anonymous: Cell<(u64, u32)>,
    /// Anonymous refusals that got no row. The next one that gets a row reports this count.
    uncounted: Cell<u64>,
}

/// The row of an action that has been let through. If it is dropped before its [`end`](Self::end),
/// the action counts as `allowed`.
pub struct Entry {
    audit: Rc<Audit>,
    /// `None` once it has been written for good, or if it is not worth a row.
    row: Option<AuditRow>,
    pub(super) touched: Touched,
}

/// The devices that a runner has come to act on.
pub(super) type Touched = Rc<RefCell<Vec<AgentId>>>;

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(AUDIT_TEXT_BYTES)].into()
}

pub(super) fn joined(ids: &[AgentId]) -> String {
    ids.iter().map(AgentId::as_str).collect::<Vec<_>>().join(",")
}

/// A copy within `room`. What does not fit is left out whole, since half a secret escapes its mask.
fn abridged(value: &Value, room: &mut usize) -> Value {
    let size = weight(value);
    match value {
        _ if size <= *room => {
            *room -= size;
            value.clone()
        }
        Value::Map(map) if map.keys().map(weight).sum::<usize>() * 4 <= *room => {
            *room -= map.keys().map(weight).sum::<usize>() * 4;
            let each = |(key, item): (&Value, &Value)| match item {
                Value::Bool(_) => (key.clone(), item.clone()),
                _ => (key.clone(), abridged(item, room)),
            };
            map.iter().map(each).collect::<Map>().into()
        }
        _ => format!("({size} bytes)").into(),
    }
}

pub(super) fn arguments(function: &str, args: &[Value], options: Map) -> String {
    let mut room = AUDIT_ARGUMENT_BYTES;
    let most = args.iter().take(AUDIT_ARGUMENT_BYTES / size_of::<Value>());
    let args: Vec<_> = most.map(|arg| abridged(arg, &mut room)).collect();
    let mut data = map! { "fun" => function, "arg" => args };
    hide_pillar(&mut data);
    data.remove("fun");
    data.retain(|_, args| args.truthy());
    data.extend(options);
    if data.is_empty() { String::new() } else { json::to_string(&data.into(), &Style::default()) }
}

impl Audit {
    pub fn new(runtime: &Runtime, store: &Store, last_stamp: i64) -> Rc<Self> {
        Rc::new(Self {
            runtime: runtime.clone(),
            store: store.clone(),
            last_stamp: last_stamp.into(),
            anonymous: Cell::default(),
            uncounted: 0.into(),
        })
    }

    pub fn row(&self, principal: &Principal, action: &str, function: &str) -> AuditRow {
        self.last_stamp.update(|last| self.runtime.unix_micros().max(last + 1));
        AuditRow {
            stamp: self.last_stamp.get(),
            user: cut(&principal.user),
            via: principal.via().into(),
            address: principal.from.map(|address| address.to_canonical().to_string()),
            action: action.into(),
            function: cut(function),
            outcome: STARTED.into(),
            ..AuditRow::default()
        }
    }

    pub fn row_of(&self, principal: &Principal, action: &Action<'_>) -> AuditRow {
        let row = |kind, function| self.row(principal, kind, function);
        match *action {
            Action::Job { function, args, targets, request } => {
                let is_setting = |key: &Value| {
                    !["fun", "arg", "metadata"].contains(&key.as_str().unwrap_or_default())
                };
                let mut room = AUDIT_ARGUMENT_BYTES;
                let settings = request.iter().filter(|(key, _)| is_setting(key));
                let settings =
                    settings.map(|(key, it)| (key.clone(), abridged(it, &mut room))).collect();
                AuditRow {
                    args: arguments(function, args, settings),
                    ids: joined(targets),
                    ..row("job", function)
                }
            }
            Action::Run { function, args, .. } => {
                let args = arguments(function, &args.clone().into_list(), Map::new());
                AuditRow { args, ..row(permissions::family_of(function), function) }
            }
            Action::Match { targets } => AuditRow { ids: joined(targets), ..row("match", "") },
            Action::Stage => row("stage", ""),
            Action::Listen => row("events", ""),
            Action::Hook { tag } => row("hook", tag),
            Action::Use { privilege, targets, detail } => {
                AuditRow { ids: joined(targets), ..row(privilege, detail) }
            }
        }
    }

    pub fn entry(self: &Rc<Self>, row: Option<AuditRow>) -> Entry {
        Entry { audit: self.clone(), row, touched: Touched::default() }
    }

    /// For a refusal that any device, or anyone who reaches the port, can cause. Those must not push
    /// other rows out of the log, so it says whether this one was given a row.
    pub fn write_anonymous(&self, row: AuditRow, why: &str) -> bool {
        let (minute, (last, count)) = (self.runtime.now().as_secs() / 60, self.anonymous.get());
        let count = if minute == last { count } else { 0 };
        if count >= ANONYMOUS_AUDIT_ROWS {
            self.uncounted.update(|it| it + 1);
            return false;
        }
        self.anonymous.set((minute, count + 1));
        match self.uncounted.take() {
            0 => self.write(row, "refused", why),
            more => self.write(
                row,
                "refused",
                &format!("{why} ({more} refusals before this have no row)"),
            ),
        }
        true
    }

    /// The row is dropped while the store is in trouble.
    pub fn write(&self, row: AuditRow, outcome: &str, detail: &str) {
        self.store.write_if_sound(ended(row, outcome, detail));
    }
}

pub(super) fn ended(row: AuditRow, outcome: &str, detail: &str) -> Write {
    Write::Audit(Box::new(AuditRow { outcome: outcome.into(), detail: cut(detail), ..row }))
}

impl Entry {
    /// Waits until the log says that the action has started.
    pub async fn begin(&self) -> Result<(), Refusal> {
        let Some(row) = self.row.clone() else { return Ok(()) };
        self.audit.store.check()?;
        Ok(self.audit.store.write([Write::Audit(row.into())]).next().await?)
    }

    /// As [`Self::begin`], for an action that need not wait.
    pub(super) fn begin_later(&self) {
        self.row.clone().into_iter().for_each(|row| self.audit.write(row, STARTED, ""));
    }

    /// Either text is the row's detail, so it must hold no secret.
    pub fn end(mut self, result: Result<&str, &str>) {
        match result {
            Ok(detail) => self.write("succeeded", detail),
            Err(reason) if Refusal::from(reason.to_owned()).denial().is_some() => {
                self.write("refused", reason)
            }
            Err(reason) => self.write("failed", reason),
        }
    }

    pub(super) fn set_jid(&mut self, jid: Jid) {
        self.row.iter_mut().for_each(|row| row.jid = Some(jid));
    }

    /// For a caller that stores the row with its action.
    pub(super) fn into_row(mut self) -> Option<AuditRow> {
        self.row.take()
    }

    fn write(&mut self, outcome: &str, detail: &str) {
        let Some(mut row) = self.row.take() else { return };
        let mut touched = self.touched.take();
        if !touched.is_empty() {
            touched.sort_unstable();
            touched.dedup();
            row.ids = joined(&touched);
        }
        self.audit.write(row, outcome, detail);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.write("allowed", "");
    }
}
