//! Counts what gateways say that devices have used, saves that, and tells them what is left.

use std::collections::BTreeMap;
use std::rc::Rc;

use pinch_proto::AgentId;
use pinch_value::map;

use super::Agents;
use crate::fleet::{Agent, Connection, Meter, date_of, day_at};
use crate::limits::{METER_SAVE_BYTES, METER_SAVE_INTERVAL, METER_SAVE_ROUNDS, METER_SAVE_ROWS};
use crate::messages::{Allowance, ConnectionId, ToConnection, Wait};
use crate::store::{self, Budget, Usage, Volume, Write};

/// What a device's connections were last told, without the bytes that they count themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Terms {
    is_limited: bool,
    is_capped: bool,
    month_began: i32,
}

impl Terms {
    fn of(meter: &Meter, now: i64) -> Self {
        let is_limited = meter.allowance(now) != Allowance::default();
        let month_began = if is_limited { meter.month_began } else { 0 };
        Self { is_limited, is_capped: meter.is_capped(now), month_began }
    }
}

#[derive(Default)]
pub(super) struct Books {
    /// Rows that wait for the next round of saving: those of days that have ended, two a device.
    unsaved: Vec<(AgentId, Usage)>,
    /// Of the devices that have a limit.
    told: BTreeMap<AgentId, Terms>,
}

impl Books {
    fn keep(&mut self, id: &AgentId, rows: impl IntoIterator<Item = Usage>) {
        self.unsaved.extend(rows.into_iter().map(|row| (id.clone(), row)));
    }
}

impl Agents {
    pub(super) fn count(&self, used: Vec<(ConnectionId, Volume)>) {
        let (connections, now) = (self.connections.borrow(), self.runtime.unix_seconds());
        for (id, volume) in used {
            let Some(Connection { caller, .. }) = connections.get(&id).map(Rc::as_ref) else {
                continue;
            };
            let mut directory = self.fleet.directory_mut();
            directory.carried = directory.carried + volume;
            // Anyone can claim an id, and must not be able to use up its budget.
            if let Some(agent) = directory.agents.get_mut(&caller.id)
                && agent.record.key == caller.key
            {
                let ended = agent.meter.turn_to(now);
                self.books.borrow_mut().keep(&caller.id, ended.into_iter().flatten());
                agent.meter.count(volume);
                self.review(&caller.id, agent, now, false);
            }
        }
    }

    /// Tells the device's connections of a change in what they may carry, and everyone of its cap.
    fn review(&self, id: &AgentId, agent: &mut Agent, now: i64, is_edited: bool) {
        let (terms, told) = (Terms::of(&agent.meter, now), &mut self.books.borrow_mut().told);
        let before =
            if terms.is_limited { told.insert(id.clone(), terms) } else { told.remove(id) };
        let before = before.unwrap_or_default();
        if terms != before || is_edited {
            let order = || ToConnection::Allow(agent.meter.allowance(now));
            agent.connections().iter().for_each(|it| self.gateways.tell(it.id, order()));
        }
        if terms.is_capped != before.is_capped {
            let meter = &mut agent.meter;
            let (what, used) = (if terms.is_capped { "capped" } else { "uncapped" }, meter.month);
            log::warn!("{id} is {what}, with {} bytes used this month", used.total());
            let data = map! {
                "id" => id.as_str(),
                "used" => used.total(),
                "cap" => meter.budget().cap,
                "month_ends" => date_of(day_at(meter.month_ends())).to_string(),
            };
            // So that a master which restarts knows, and does not say it again.
            self.store.write_if_sound(Write::Usage(meter.save().map(|it| (id.clone(), it)).into()));
            self.events.fire(&format!("pinch/device/{id}/{what}"), data, None);
        }
    }

    /// For a connection that is about to be welcomed.
    pub(super) fn allow(&self, connection: &Connection) {
        let (directory, now) = (self.fleet.directory(), self.runtime.unix_seconds());
        let Some(agent) = directory.agents.get(&connection.caller.id) else { return };
        let allowance = agent.meter.at(now).allowance(now);
        // One that has been welcomed before may have been told of a limit that is gone.
        if allowance != Allowance::default() || connection.has_past {
            self.gateways.tell(connection.id, ToConnection::Allow(allowance));
        }
    }

    /// Tells whoever watches a job of this device why one of its transfers waits.
    pub(super) fn explain(&self, id: &AgentId, wait: Wait) {
        let Some(meter) = self.fleet.directory().agents.get(id).map(|it| it.meter.clone()) else {
            return;
        };
        let (budget, ends) = (meter.budget(), date_of(day_at(meter.month_ends())));
        let capped = format!("it has used its monthly cap of {} bytes", budget.cap.unwrap_or(0));
        let advice = format!("`pinch-run budget.lift {id}`");
        let text = match wait {
            Wait::Rate => format!(
                "{id}: a transfer is held to its rate limit of {} bytes a second",
                budget.rate.unwrap_or(0)
            ),
            Wait::Cap => format!("{id}: a transfer waits, since {capped}; {advice} lets it go on"),
            Wait::Overdue(_) => format!(
                "{id} keeps its return, since {capped}. It is sent on {ends}, or after {advice}"
            ),
        };
        if let Wait::Overdue(ticket) = wait {
            let awaited = self.jobs.machine().awaits(id, ticket);
            awaited.into_iter().for_each(|jid| self.jobs.watchers.last_word(jid, text.clone()));
            return self.jobs.change(|machine, now| machine.stop_waiting(id, ticket, now));
        }
        for ticket in self.jobs.machine().sent_to(id) {
            self.jobs.watchers.notice(ticket, text.clone());
        }
    }

    /// Changes the budgets of these devices. The store has them first.
    pub async fn edit_budgets(
        &self,
        ids: &[AgentId],
        edit: &dyn Fn(&Meter) -> Budget,
    ) -> store::Result<()> {
        self.look_over(self.runtime.unix_seconds(), &|_, _| false);
        let ended = std::mem::take(&mut self.books.borrow_mut().unsaved);
        self.store.write_if_sound(Write::Usage(ended));
        self.store.flush().await?;
        let (mut budgets, mut pasts) = (Vec::new(), Vec::new());
        for id in ids {
            let meter = self.fleet.directory().agents.get(id).map(|agent| agent.meter.clone());
            let Some(meter) = meter else { continue };
            let budget = edit(&meter);
            let is_moved = budget.month_starts != meter.budget().month_starts;
            pasts.push(if is_moved { self.store.usage(id.clone()).await? } else { Vec::new() });
            budgets.push((id.clone(), budget));
        }
        self.store.try_write([Write::Budgets(budgets.clone())]).await?;
        let (mut rows, now) = (Vec::new(), self.runtime.unix_seconds());
        for ((id, budget), past) in budgets.into_iter().zip(pasts) {
            let mut directory = self.fleet.directory_mut();
            let Some(agent) = directory.agents.get_mut(&id) else { continue };
            let (start, before) = (agent.meter.month_began, agent.meter.month);
            agent.meter.set_budget(budget);
            if agent.meter.month_began != start {
                agent.meter.recount(&past);
                // The month that has been cut short keeps what the new one does not count.
                let cut = Usage { is_month: true, start, volume: before - agent.meter.month };
                rows.extend(agent.meter.save().into_iter().chain([cut]).map(|it| (id.clone(), it)));
            }
            self.review(&id, agent, now, true);
        }
        self.store.write([Write::Usage(rows)]).next().await
    }

    /// What puts a device's budget and its counts back in the store, after its key is replaced.
    pub(super) async fn budget_writes(&self, id: &AgentId) -> store::Result<Vec<Write>> {
        let budget = self.fleet.directory().agents.get(id).map(|agent| agent.meter.budget());
        let Some(budget) = budget else { return Ok(Vec::new()) };
        let rows = self.usage(id).await?.into_iter().map(|row| (id.clone(), row));
        Ok(vec![Write::Budgets(vec![(id.clone(), budget)]), Write::Usage(rows.collect())])
    }

    /// Brings every meter to `now`, and puts in line for saving those that `is_due` picks, which is
    /// given a device's place in the fleet and its unsaved bytes.
    fn look_over(&self, now: i64, is_due: &dyn Fn(usize, u64) -> bool) {
        let mut directory = self.fleet.directory_mut();
        for (place, (id, agent)) in directory.agents.iter_mut().enumerate() {
            let (meter, mut books) = (&mut agent.meter, self.books.borrow_mut());
            books.keep(id, meter.turn_to(now).into_iter().flatten());
            if meter.unsaved > 0 && is_due(place, meter.unsaved) {
                books.keep(id, meter.save());
            }
            drop(books);
            self.review(id, agent, now, false);
        }
        self.books.borrow_mut().told.retain(|id, _| directory.agents.contains_key(id));
    }

    /// Saves the meters that have moved far in each round, and the others in turn. It also notices
    /// that a month, or the lifting of a budget, has ended.
    pub fn keep_meters(self: &Rc<Self>) {
        let (agents, now) = (self.clone(), self.runtime.unix_seconds());
        let directory = self.fleet.directory();
        let terms = directory.agents.iter().map(|(id, it)| (id.clone(), Terms::of(&it.meter, now)));
        self.books.borrow_mut().told = terms.filter(|(_, terms)| terms.is_limited).collect();
        self.runtime.spawn(async move {
            for round in (0..METER_SAVE_ROUNDS).cycle() {
                agents.runtime.sleep(METER_SAVE_INTERVAL).await;
                let is_sound = agents.store.check().is_ok();
                agents.look_over(agents.runtime.unix_seconds(), &|place, unsaved| {
                    is_sound && (unsaved >= METER_SAVE_BYTES || place % METER_SAVE_ROUNDS == round)
                });
                let rows = std::mem::take(&mut agents.books.borrow_mut().unsaved);
                for rows in rows.chunks(METER_SAVE_ROWS) {
                    agents.store.write_if_sound(Write::Usage(rows.into()));
                    let _ = agents.store.flush().await;
                }
            }
        });
    }

    /// For when the master stops.
    pub(super) fn save_meters(&self) {
        self.look_over(self.runtime.unix_seconds(), &|_, _| true);
        let rows = std::mem::take(&mut self.books.borrow_mut().unsaved);
        self.store.write_if_sound(Write::Usage(rows));
    }

    /// What a device has used in each day and month that is kept, newest first.
    pub async fn usage(&self, id: &AgentId) -> store::Result<Vec<Usage>> {
        let own = |row: &(AgentId, Usage)| (row.0 == *id).then_some(row.1);
        let mut rows: Vec<_> = self.books.borrow().unsaved.iter().filter_map(own).collect();
        if let Some(agent) = self.fleet.directory().agents.get(id) {
            rows.extend(agent.meter.clone().save());
        }
        rows.reverse();
        rows.extend(self.store.current().await.usage(id.clone()).await?);
        // The sort is stable, so of two rows for one period the one from memory stays.
        rows.sort_by_key(|row| (row.is_month, -row.start));
        rows.dedup_by_key(|row| (row.is_month, row.start));
        rows.retain(|row| row.volume.total() > 0);
        Ok(rows)
    }
}
