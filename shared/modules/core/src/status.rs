//! `status.*`: what the kernel reports about the running system.

use std::fs;

use jiff::SignedDuration;
use pinch_pattern::Regex;
use pinch_runtime::{Doing, Error, functions};
use pinch_value::{Map, Value, map};

use crate::kernel::{fields, read};
use crate::ps::table::{self, Process};

const CPU_COLUMNS: &str = "user nice system idle iowait irq softirq steal";
const DISK_COLUMNS: &str = "major minor device reads_issued reads_merged sectors_read \
    ms_spent_reading writes_completed writes_merged sectors_written ms_spent_writing \
    io_in_progress ms_spent_in_io weighted_ms_spent_in_io";
const NETWORK_COLUMNS: &str = "iface rx_bytes rx_packets rx_errs rx_drop rx_fifo rx_frame \
    rx_compressed rx_multicast tx_bytes tx_packets tx_errs tx_drop tx_fifo tx_colls tx_carrier \
    tx_compressed";

functions! {
    /// How long the device has been up, since when, and how many users are logged in.
    Volatile "status.uptime" fn uptime(_cx) -> Map {
        let text = read("/proc/uptime")?;
        let seconds: u32 = text.split('.').next().unwrap_or_default().parse().doing("read", "/proc/uptime")?;
        let since = pinch_os::clock::now() - SignedDuration::from_secs(seconds.into());
        Ok(map! {
            "seconds" => seconds,
            "since_iso" => since.strftime("%Y-%m-%dT%H:%M:%S%.6f").to_string(),
            "since_t" => since.as_second(),
            "days" => seconds / 86_400,
            "time" => format!("{}:{}", seconds % 86_400 / 3600, seconds % 3600 / 60),
            "users" => logins(),
        })
    }

    /// The id of this boot, which is new after each reboot.
    Volatile "status.boot_id" fn boot_id(cx) -> String {
        crate::grains::boot_id(cx.config())
    }

    /// The load averages.
    Volatile "status.loadavg" fn loadavg(_cx) -> Map {
        Ok(row("1-min 5-min 15-min", &read("/proc/loadavg")?))
    }

    /// `/proc/meminfo`: each entry's `value` and `unit`.
    Volatile "status.meminfo" fn meminfo(_cx) -> Map {
        let amount = |text: &str| ["value", "unit"].into_iter().zip(text.split(' ')).collect::<Map>();
        Ok(fields(&read("/proc/meminfo")?).map(|(name, text)| (name, amount(text))).collect())
    }

    /// `/proc/cpuinfo`, for the last processor.
    Volatile "status.cpuinfo" fn cpuinfo(_cx) -> Map {
        let entry = |name, text: &str| match name {
            "flags" => text.split_whitespace().collect(),
            _ => Value::from(text),
        };
        Ok(fields(&read("/proc/cpuinfo")?).map(|(name, text)| (name, entry(name, text))).collect())
    }

    /// The counters of `/proc/stat`.
    Volatile "status.cpustats" fn cpustats(_cx) -> Map {
        let text = read("/proc/stat")?;
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        Ok(lines.map(|(name, numbers)| (name, processor_counter(name, numbers))).collect())
    }

    /// The counters of `/proc/vmstat`.
    Volatile "status.vmstats" fn vmstats(_cx) -> Map {
        let text = read("/proc/vmstat")?;
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        Ok(lines.map(|(name, count)| (name, number(count))).collect())
    }

    /// The counters of each block device.
    Volatile "status.diskstats" fn diskstats(_cx) -> Map {
        Ok(table(DISK_COLUMNS, "device", read("/proc/diskstats")?.lines()))
    }

    /// The counters of each network interface.
    Volatile "status.netdev" fn netdev(_cx) -> Map {
        Ok(table(NETWORK_COLUMNS, "iface", read("/proc/net/dev")?.replace(':', " ").lines().skip(2)))
    }

    /// The number of processors.
    Instant "status.nproc" fn nproc(cx) -> Value {
        Ok(cx.grains().get("num_cpus").into())
    }

    /// The kernel's version line.
    Volatile "status.version" fn version(_cx) -> String {
        Ok(read("/proc/version")?.trim().into())
    }

    /// The local time, in a `strftime` format.
    Volatile "status.time" fn time(_cx, format: String = "%A, %d. %B %Y %I:%M%p".into()) -> String {
        jiff::fmt::strtime::BrokenDownTime::from(&pinch_os::clock::local_now()).to_string(&format).map_err(Error::invalid)
    }

    /// The `user` and `cmd` of every process, by pid.
    Volatile "status.procs" fn procs(_cx) -> Map {
        let describe = |it: &Process| (it.pid.to_string(), map! { "user" => it.user(), "cmd" => it.command() });
        Ok(table::all()?.iter().map(describe).collect())
    }

    /// The pids, one to a line, of the processes whose command line a regular expression is found in.
    Volatile "status.pid" fn pid(_cx, sig: String) -> String {
        let pattern = Regex::new(&sig).map_err(Error::invalid)?;
        let mut pids = Vec::new();
        for process in table::all()? {
            let (pid, command) = (process.pid, process.command());
            // The command that asks holds the pattern too.
            if !command.contains("status.pid") && pattern.is_found(&*command).map_err(Error::failed)? {
                pids.push(pid.to_string());
            }
        }
        Ok(pids.join("\n"))
    }
}

fn number(word: &str) -> Value {
    let float = |_| word.parse().map(Value::Float);
    let parsed = word.parse().map(Value::Int).or_else(float).ok();
    // A device may be called `inf`.
    parsed.filter(|_| word.starts_with(|first: char| first.is_ascii_digit())).unwrap_or(word.into())
}

fn row(columns: &str, line: &str) -> Map {
    columns.split(' ').zip(line.split_whitespace().map(number)).collect()
}

fn table<'a>(columns: &str, key: &str, lines: impl Iterator<Item = &'a str>) -> Map {
    let rows = lines.map(|line| row(columns, line));
    rows.filter_map(|row| Some((row.get(key)?.to_string(), row))).collect()
}

fn processor_counter(name: &str, numbers: &str) -> Value {
    let mut each = numbers.split_whitespace().map(number);
    let first = each.next();
    match name {
        "cpu" => row(CPU_COLUMNS, numbers).into(),
        "intr" => map! { "total" => first, "irqs" => each.collect::<Value>() }.into(),
        "softirq" => map! { "total" => first, "softirqs" => each.collect::<Value>() }.into(),
        _ => first.into(),
    }
}

/// Counts the sessions in glibc's `utmp`.
fn logins() -> usize {
    const USER_PROCESS: i16 = 7;
    const RECORD_BYTES: usize = if cfg!(target_arch = "aarch64") { 400 } else { 384 };
    let records = fs::read("/run/utmp").unwrap_or_default();
    records.chunks(RECORD_BYTES).filter(|it| it.starts_with(&USER_PROCESS.to_ne_bytes())).count()
}
