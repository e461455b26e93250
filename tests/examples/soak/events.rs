//! Events from the devices and from the master's schedule, and a reaction to each device's.

use std::collections::BTreeMap;
use std::time::Duration;

use pinch_tests::{Fleet, Json, json, wait_until};

/// The agent that it names is never killed, so no reaction has an excuse.
pub const REACTION: &str =
    "note: {local.cmd.run: [tgt: agent-00, arg: ['echo {{ data.data.n }} >> @ROOT@/reacted']]}";

const MASTER_INTERVAL: Duration = Duration::from_secs(5);

pub fn master_config() -> Json {
    let beat = json!({
        "function": "event.send",
        "args": ["soak/beat", {}],
        "seconds": MASTER_INTERVAL.as_secs(),
    });
    json!({"reactor": [{"soak/event": ["salt://react.sls"]}], "schedule": {"beat": beat}})
}

/// For each event by its number, whether its agent took it. One that was not taken may still arrive.
#[derive(Default)]
pub struct Events(Vec<bool>);

fn logged(fleet: &Fleet, tag: &str) -> Vec<Json> {
    let (mut all, mut since) = (Vec::new(), json!(0));
    loop {
        let page = fleet.runner(&["event.read", tag, &format!("since={since}")]);
        all.extend(page["events"].as_array().into_iter().flatten().map(|it| it["data"].clone()));
        if page["position"] == since || page["events"] == json!([]) {
            return all;
        }
        since = page["position"].clone();
    }
}

/// The rule's file is written just before the first master starts.
fn fleet_age(fleet: &Fleet) -> Duration {
    let written = fleet.path("srv/react.sls").metadata().and_then(|file| file.modified());
    written.expect("the rule is there").elapsed().unwrap_or_default()
}

impl Events {
    pub fn send(&mut self, fleet: &Fleet, id: &str) {
        let data = json!({"n": self.0.len()}).to_string();
        self.0.push(fleet.call(id, &["event.send", "soak/event", &data]).code == 0);
    }

    /// Prints the counts, and gives what is wrong.
    pub fn audit(mut self, fleet: &Fleet, agents: &[String], length: Duration) -> Vec<String> {
        // An agent's events keep their order, so once these last ones have had their reactions no
        // earlier one is on its way.
        let first_of_last = self.0.len();
        agents.iter().for_each(|id| self.send(fleet, id));
        let reacted = || fleet.lines("reacted").into_iter().filter_map(|line| line.parse().ok());
        wait_until("the last reactions", || {
            reacted().filter(|number| *number >= first_of_last).count() >= agents.len()
        });

        let (mut wrong, mut latest) = (Vec::new(), BTreeMap::new());
        let mut counts = vec![[0; 2]; self.0.len()];
        for event in logged(fleet, "soak/event") {
            let number = event["data"]["n"].as_u64().expect("it has a number") as usize;
            counts[number][0] += 1;
            if latest.insert(event["id"].to_string(), number) > Some(number) {
                wrong.push(format!("event {number} is out of order"));
            }
        }
        reacted().for_each(|number: usize| counts[number][1] += 1);
        for (number, (taken, [logged, reactions])) in self.0.iter().zip(counts).enumerate() {
            if logged != reactions || logged > 1 || *taken && logged == 0 {
                wrong
                    .push(format!("event {number}: logged {logged}, reacted to {reactions} times"));
            }
        }
        let (taken, beats) = (self.0.iter().filter(|it| **it).count(), logged(fleet, "soak/beat"));
        println!("{taken} of {} events taken, {} from the master", self.0.len(), beats.len());
        wrong.extend((taken * 2 < self.0.len()).then(|| "most events were refused".into()));
        let most = fleet_age(fleet).div_duration_f64(MASTER_INTERVAL) as usize + 1;
        wrong.extend((beats.len() > most).then(|| "the master's schedule has doubled".into()));
        let has_stalled = MASTER_INTERVAL * 2 * (beats.len() as u32) < length;
        wrong.extend(has_stalled.then(|| "the master's schedule has stalled".into()));
        wrong
    }
}
