//! The `docker_network` states.

use pinch_runtime::{Report, states};
use pinch_value::{Map, Value, map};

use super::options::items;
use super::{engine, inspect, run};

states! {
    /// Makes sure that a network exists. One whose settings differ is made anew, which the engine
    /// refuses while a container uses it.
    #[lacks = "containers reconnect=True skip_translate ipam ipam_driver ipam_opts ipam_pools \
        aux_addresses ingress scope"]
    #[ignores = "ignore_collisions validate_ip_addrs check_duplicate client_timeout"]
    "docker_network.present" fn present(
        step, name: String, driver: Option<String> = None, subnet: Option<String> = None,
        gateway: Option<String> = None, iprange: Option<String> = None, internal: bool = false,
        enable_ipv6: bool = false, attachable: bool = false, options: Value = Value::Null,
        driver_opts: Value = Value::Null, labels: Value = Value::Null,
    ) {
        // Each option, and what shows it in a description.
        let mut wanted = Vec::new();
        for (option, value) in [("driver", driver), ("subnet", subnet), ("gateway", gateway), ("ip-range", iprange)] {
            wanted.extend(value.map(|it| (format!("--{option}={it}"), format!("{}={it}", option.replace('-', "")))));
        }
        for (option, all) in [("opt", options), ("opt", driver_opts), ("label", labels)] {
            wanted.extend(items(&all, '=').into_iter().map(|it| (format!("--{option}={it}"), it)));
        }
        let mut shown = Vec::new();
        let old = inspect(step, "network", &name)?.inspect(|about| flatten("", about, &mut shown));
        let has = |fact: &str| shown.iter().any(|it| it.eq_ignore_ascii_case(fact));
        // Podman shows a range as its first and last address.
        let holds = |(_, fact): &(String, String)| {
            has(fact) || has(&format!("{fact}=")) || fact.starts_with("iprange=") && shown.iter().any(|it| it.starts_with("start_ip="))
        };
        let is_ipv6 = has("EnableIPv6=True") || has("ipv6_enabled=True");
        if old.is_some() && wanted.iter().all(holds) && has("internal=True") == internal && (is_ipv6 || !enable_ipv6) {
            return Ok(Report::unchanged(format!("Network '{name}' already exists, and is configured as specified")));
        }
        let done = if old.is_some() { "recreated" } else { "created" };
        if step.test {
            return Ok(Report::pending(format!("Network '{name}' will be {done}"), Map::new()));
        }
        if old.is_some() {
            run(step, &["network", "rm", &name])?;
        }
        let mut tool = engine(step, &["network", "create"]);
        tool.flag(internal, "--internal").flag(enable_ipv6, "--ipv6").flag(attachable, "--attachable");
        wanted.iter().fold(&mut tool, |tool, (option, _)| tool.arg(option)).arg(&name).run()?;
        Ok(Report::changed(format!("Network '{name}' {done}"), map! { done => true }))
    }

    /// Removes a network, which the engine refuses while a container uses it.
    "docker_network.absent" fn absent(step, name: String) {
        if inspect(step, "network", &name)?.is_none() {
            return Ok(Report::unchanged(format!("Network '{name}' already absent")));
        }
        if step.test {
            return Ok(Report::pending(format!("Network '{name}' will be removed"), Map::new()));
        }
        run(step, &["network", "rm", &name])?;
        Ok(Report::changed(format!("Removed network '{name}'"), map! { "removed" => true }))
    }
}

/// Each plain value as `key=value`, at whatever depth: the engines nest them differently.
fn flatten(key: &str, value: &Value, facts: &mut Vec<String>) {
    match value {
        Value::Map(map) => {
            map.iter().for_each(|(key, value)| flatten(&key.to_string(), value, facts))
        }
        Value::List(list) => list.iter().for_each(|value| flatten(key, value, facts)),
        plain => facts.push(format!("{key}={plain}")),
    }
}
