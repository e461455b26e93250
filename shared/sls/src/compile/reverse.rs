//! Arguments that rewrite other states: the `_in` requisites, `use` and `use_in`.

use pinch_value::{Map, Value, map};

use super::chunk::own_arguments;
use super::fault::Faults;
use super::high::{Declared, Entry, High};
use super::requisite::{Index, Kind, Target};
use crate::limits::LINKS;

/// A state's entry and its place in that entry.
type Address = (usize, usize);

enum Change {
    /// Gains a requisite on the state that this item names.
    Requisite(Kind, Value),
    /// Gains an argument that it does not have.
    Default(Value, Value),
}

/// Collects the changes first, so that none of them feeds another: `use` does not chain.
struct Search<'a> {
    entries: &'a [Entry],
    addresses: Vec<Address>,
    index: Index<'a>,
    changes: Vec<(Address, Change)>,
    faults: &'a mut Faults,
    doubts: &'a mut Faults,
}

/// Whether `use` leaves this argument behind.
fn is_personal(name: &str) -> bool {
    matches!(name, "name" | "names" | "use" | "use_in" | "onfail_stop")
        || Kind::named(name).or(Kind::reversed(name)).is_some()
}

impl High {
    pub(super) fn reverse_requisites(
        &mut self,
        is_excluded: &dyn Fn(&Entry) -> bool,
        faults: &mut Faults,
        doubts: &mut Faults,
    ) {
        let (addresses, index, changes) = Default::default();
        let entries = &self.entries;
        let mut search = Search { entries, addresses, index, changes, faults, doubts };
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| !is_excluded(entry)) {
            for (place, state) in entry.states.iter().enumerate() {
                search.state((at, place), state);
            }
        }
        for ((entry, place), change) in search.changes {
            let state = &mut self.entries[entry].states[place];
            match change {
                Change::Requisite(kind, item) => state.append(&kind.name().into(), [item]),
                Change::Default(name, value) => state.set(&name, value),
            }
        }
    }
}

impl<'a> Search<'a> {
    fn at(&self, (entry, place): Address) -> &'a Declared {
        &self.entries[entry].states[place]
    }

    fn state(&mut self, address: Address, state: &'a Declared) {
        let id = &self.entries[address.0].id;
        for (argument, targets) in state.arguments() {
            self.argument(address, id, argument, targets);
        }
        let names = state.argument("names").and_then(Value::as_list).unwrap_or_default();
        for (name, own) in names.iter().filter_map(Value::as_map).flatten() {
            for (argument, targets) in own_arguments(own) {
                self.argument(address, &name.to_string(), argument, targets);
            }
        }
    }

    /// `name` is what the targets will call the state at `address`.
    fn argument(&mut self, address: Address, name: &str, argument: &Value, targets: &'a Value) {
        let argument = argument.as_str().unwrap_or_default();
        // A listener keeps its place in the run, so the engine reads `listen_in` itself.
        let kind = Kind::reversed(argument).filter(|kind| *kind != Kind::Listen);
        if kind.is_none() && !matches!(argument, "use" | "use_in") {
            return;
        }
        let state = self.at(address);
        for other in self.find_all(state, argument, targets) {
            match kind {
                Some(_) if other == address => {}
                Some(kind) => {
                    let item = map! { &state.module => name };
                    self.changes.push((other, Change::Requisite(kind, item.into())));
                }
                None if argument == "use" => self.lend(other, address),
                None => self.lend(address, other),
            }
        }
    }

    fn lend(&mut self, from: Address, to: Address) {
        let own: Map = self.at(to).arguments().map(|(name, _)| (name, ())).collect();
        for (name, value) in self.at(from).arguments() {
            if own.get_key(name).is_none() && !name.as_str().is_some_and(is_personal) {
                self.changes.push((to, Change::Default(name.clone(), value.clone())));
            }
        }
    }

    fn find_all(&mut self, state: &Declared, argument: &str, items: &'a Value) -> Vec<Address> {
        let place = || state.site.place(Some(argument));
        let id = &state.site.id;
        let items = match items {
            Value::List(items) => items,
            Value::Null => &[][..],
            one => std::slice::from_ref(one),
        };
        let mut all = Vec::new();
        for item in items {
            if self.faults.is_full() {
                break;
            }
            let target = match Target::parse(item) {
                Ok(Some(target)) => target,
                Ok(None) => continue,
                Err(problem) => {
                    let message = format_args!("state {id:?} has a bad {argument}: {problem}");
                    self.faults.at(&place(), message);
                    continue;
                }
            };
            let Some(found) = self.find(target) else {
                let is_fault =
                    target.key.is_some() && !target.is_sls() && !argument.starts_with("use");
                let list = if is_fault { &mut *self.faults } else { &mut *self.doubts };
                if !list.is_full() {
                    let hint = self.index.hint(target);
                    let message = format!("has {argument} {target}, which does not exist{hint}");
                    list.at(&place(), format_args!("state {id:?} {message}"));
                }
                continue;
            };
            if self.changes.len() + all.len() + found.len() > LINKS {
                self.faults.at(&place(), format_args!("there are more than {LINKS} requisites"));
                break;
            }
            all.extend(found);
        }
        all
    }

    /// Here an ID hides states that merely have it as their name, and a bare ID means its first
    /// state alone.
    fn find(&mut self, target: Target<'a>) -> Option<Vec<Address>> {
        if self.addresses.is_empty() {
            self.build_index();
        }
        let found = self.index.find(target)?;
        let mut found: Vec<Address> = found.into_iter().map(|it| self.addresses[it]).collect();
        let has_id = |address: &Address| self.entries[address.0].id == target.name;
        if !target.is_sls() && found.iter().any(has_id) {
            found.retain(has_id);
            if target.key.is_none() {
                found.truncate(1);
            }
        }
        Some(found)
    }

    fn build_index(&mut self) {
        for (at, entry) in self.entries.iter().enumerate() {
            for (place, state) in entry.states.iter().enumerate() {
                let listed = state.argument("names").and_then(Value::as_list).unwrap_or_default();
                let listed = listed
                    .iter()
                    .map(|it| it.as_map().and_then(|it| it.keys().next()).unwrap_or(it));
                let names = state.argument("name").into_iter().chain(listed);
                let mut names = names.filter_map(Value::as_str).chain([&*entry.id]);
                self.index.add(&state.module, &mut names, &mut [entry.sls()].into_iter());
                self.addresses.push((at, place));
            }
        }
    }
}
