//! Turns the arguments of Salt's container states into the options of `docker create`.

use pinch_runtime::process::split_words;
use pinch_runtime::{Error, Result};
use pinch_system::machine;
use pinch_value::{Map, Value};

/// Salt's names for an argument, of which the last is the option's too. The sign says what it
/// takes: `?` a switch, `1` one value, or many, with this between the halves of a pair.
const OPTIONS: &str = "?auto_remove,rm :binds,volume :volumes,volume 1blkio_weight =cap_add \
    =cap_drop 1cpu_period 1cpu_quota 1cpu_shares 1cpus 1cpuset,cpuset_cpus 1cpuset_mems \
    :devices,device :device_read_bps :device_write_bps :device_read_iops :device_write_iops =dns \
    =dns_opt,dns_option =dns_search 1domainname :extra_hosts,add_host =group_add 1hostname ?init \
    1ipc_mode,ipc =labels,label :links,link 1log_driver =log_opt 1mac_address 1mem_limit,memory \
    1mem_swappiness,memory_swappiness 1memswap_limit,memory_swap 1network_mode,network \
    ?oom_kill_disable 1oom_score_adj 1pid_mode,pid 1pids_limit :port_bindings,publish \
    =ports,expose ?privileged ?publish_all_ports,publish_all ?read_only 1restart_policy,restart \
    1runtime =security_opts,security_opt 1shm_size ?stdin_open,interactive 1stop_signal \
    1stop_timeout =storage_opt =sysctls,sysctl :tmpfs ?tty =ulimits,ulimit 1user \
    1userns_mode,userns 1volume_driver =volumes_from 1working_dir,workdir";

fn find(name: &str) -> Option<(char, String)> {
    let row = OPTIONS.split_whitespace().find(|row| row[1..].split(',').any(|it| it == name))?;
    Some((row.chars().next()?, row[1..].rsplit(',').next()?.replace('_', "-")))
}

/// From a text with commas between, a mapping, or a list of texts and mappings.
pub fn items(value: &Value, joint: char) -> Vec<String> {
    let pair = |(key, value): (&Value, &Value)| match value.get("bind") {
        Some(inside) if value.get("ro").is_some_and(Value::truthy) => format!("{key}:{inside}:ro"),
        Some(inside) => {
            format!("{key}:{inside}:{}", value.get("mode").and_then(Value::as_str).unwrap_or("rw"))
        }
        None if value.is_null() => key.to_string(),
        None => format!("{key}{joint}{value}"),
    };
    let item = |value: &Value| match value {
        Value::Map(map) => map.iter().map(pair).collect(),
        Value::Null => Vec::new(),
        other => vec![other.to_string()],
    };
    match value {
        Value::List(list) => list.iter().flat_map(item).collect(),
        Value::Str(text) => machine::items(text),
        other => item(other),
    }
}

/// All that makes a container what it is, but for its image.
#[derive(Debug, Default)]
pub struct Spec {
    pub options: Vec<String>,
    /// Each as `NAME=VALUE`.
    pub environment: Vec<String>,
    pub command: Vec<String>,
    /// The operands of a `network connect` for each network but the first.
    pub networks: Vec<Vec<String>>,
}

impl Spec {
    pub fn new(mut arguments: Map) -> Result<Self> {
        // So that the order in which they are written is no change.
        arguments.sort();
        let (mut spec, mut entry) = (Self::default(), Vec::new());
        for (name, value) in arguments.iter().filter(|it| !it.1.is_null()) {
            match (name.as_str().unwrap_or_default(), find(&name.to_string())) {
                ("command" | "cmd", _) => spec.command = words(value)?,
                ("entrypoint", _) => entry = words(value)?,
                ("environment" | "env", _) => spec.environment.extend(items(value, '=')),
                ("networks", _) => spec.join(value)?,
                ("network_disabled", _) => {
                    spec.options.extend(value.truthy().then(|| "--network=none".into()))
                }
                // No job stays attached to a container.
                ("detach", _) => {}
                (_, Some(('?', option))) => {
                    spec.options.extend(value.truthy().then(|| format!("--{option}")))
                }
                (_, Some(('1', option))) if value.as_map().is_none() => {
                    spec.options.push(format!("--{option}={value}"))
                }
                // As a mapping, these go from the container's port to the host's.
                (_, Some((joint @ (':' | '='), option)))
                    if option != "publish" || value.as_map().is_none() =>
                {
                    spec.options
                        .extend(items(value, joint).iter().map(|it| format!("--{option}={it}")));
                }
                (_, known) => {
                    let how = if known.is_some() { " in this form" } else { "" };
                    return Err(Error::invalid(format!(
                        "argument '{name}' of docker_container.running is not supported{how}"
                    )));
                }
            }
        }
        if !entry.is_empty() {
            spec.options.push(format!("--entrypoint={}", entry.remove(0)));
            spec.command.splice(..0, entry);
        }
        Ok(spec)
    }

    /// Each network is a name, or `{name: [{setting: value}]}`.
    fn join(&mut self, networks: &Value) -> Result<()> {
        for (at, network) in
            networks.as_list().unwrap_or(std::slice::from_ref(networks)).iter().enumerate()
        {
            let (name, settings) =
                network.as_map().and_then(|it| it.iter().next()).unwrap_or((network, &Value::Null));
            let mut options = Vec::new();
            let settings = settings.as_list().unwrap_or(std::slice::from_ref(settings));
            for (key, value) in settings.iter().filter_map(Value::as_map).flatten() {
                let option = match key.as_str() {
                    Some("ipv4_address") => "ip",
                    Some("ipv6_address") => "ip6",
                    Some("aliases") if at == 0 => "network-alias",
                    Some("aliases") => "alias",
                    _ => {
                        return Err(Error::invalid(format!(
                            "the network setting '{key}' is not supported"
                        )));
                    }
                };
                options.extend(items(value, '=').iter().map(|it| format!("--{option}={it}")));
            }
            match at {
                0 => self.options.extend([format!("--network={name}")].into_iter().chain(options)),
                _ => self.networks.push([options, vec!["--".into(), name.to_string()]].concat()),
            }
        }
        Ok(())
    }
}

fn words(value: &Value) -> Result<Vec<String>> {
    match value.as_list() {
        Some(list) => Ok(list.iter().map(Value::to_string).collect()),
        None => split_words(&value.to_string()),
    }
}
