//! `ps.*` for the whole machine, with the keys of Python's `psutil`.

use std::path::Path;
use std::time::Duration;

use pinch_runtime::{Doing, Error, Result, functions};
use pinch_value::{Map, Value, map};

use super::table::TICKS_PER_SECOND;
use crate::kernel::{field, read};

const CPU_TIMES: &str = "user nice system idle iowait irq softirq steal guest guest_nice";
const SECTOR_BYTES: u64 = 512;

/// A key, the column of a kernel's table that it counts, and the size of that column's unit.
type Counter = (&'static str, usize, u64);

const NETWORK_COUNTERS: [Counter; 8] = [
    ("bytes_sent", 8, 1),
    ("bytes_recv", 0, 1),
    ("packets_sent", 9, 1),
    ("packets_recv", 1, 1),
    ("errin", 2, 1),
    ("errout", 10, 1),
    ("dropin", 3, 1),
    ("dropout", 11, 1),
];

const DISK_COUNTERS: [Counter; 9] = [
    ("read_count", 0, 1),
    ("write_count", 4, 1),
    ("read_bytes", 2, SECTOR_BYTES),
    ("write_bytes", 6, SECTOR_BYTES),
    ("read_time", 3, 1),
    ("write_time", 7, 1),
    ("read_merged_count", 1, 1),
    ("write_merged_count", 5, 1),
    ("busy_time", 9, 1),
];

functions! {
    /// How busy the processors are in the next `interval` seconds, together or each in a list.
    Volatile "ps.cpu_percent" fn cpu_percent(_cx, interval: Duration = Duration::from_millis(100), per_cpu: bool = false) -> Value {
        let before = processor_ticks(per_cpu)?;
        std::thread::sleep(interval);
        let busy = |(old, new): (&Vec<u64>, Vec<u64>)| {
            // The guests' time is in the first two columns as well.
            let [all, idle] = [0..8, 3..5].map(|columns| {
                let sum = |ticks: &[u64]| ticks.get(columns.clone()).unwrap_or_default().iter().sum::<u64>();
                sum(&new).saturating_sub(sum(old))
            });
            percent(all.saturating_sub(idle), all).into()
        };
        Ok(one_or_each(before.iter().zip(processor_ticks(per_cpu)?).map(busy).collect(), per_cpu))
    }

    /// The seconds that the processors have spent in each way, together or each in a list.
    Volatile "ps.cpu_times" fn cpu_times(_cx, per_cpu: bool = false) -> Value {
        let seconds = |ticks: Vec<u64>| {
            Value::Map(CPU_TIMES.split(' ').zip(ticks.iter().map(|it| *it as f64 / TICKS_PER_SECOND)).collect())
        };
        Ok(one_or_each(processor_ticks(per_cpu)?.into_iter().map(seconds).collect(), per_cpu))
    }

    /// The number of processors.
    Volatile "ps.num_cpus" fn num_cpus(_cx) -> usize {
        Ok(processor_ticks(true)?.len())
    }

    /// When the device started, in seconds since 1970 or in a `strftime` format.
    Volatile "ps.boot_time" fn boot_time(_cx, time_format: Option<String> = None) -> Value {
        let seconds = booted()?;
        let Some(format) = time_format else { return Ok(seconds.into()) };
        let time = jiff::Timestamp::from_second(seconds).map_err(Error::failed)?;
        let local = time.to_zoned_datetime(jiff::tz::TimeZone::system());
        Ok(jiff::fmt::strtime::format(&format, &local).map_err(Error::invalid)?.into())
    }

    /// The bytes of memory.
    Volatile "ps.total_physical_memory" fn total_physical_memory(_cx) -> u64 {
        Ok(bytes(&read("/proc/meminfo")?, "MemTotal"))
    }

    /// How memory is used, in bytes.
    Volatile "ps.virtual_memory" fn virtual_memory(_cx) -> Map {
        let text = read("/proc/meminfo")?;
        let (total, available) = (bytes(&text, "MemTotal"), bytes(&text, "MemAvailable"));
        let used = total.saturating_sub(available);
        let mut memory = map! {
            "total" => total, "available" => available, "percent" => percent(used, total), "used" => used,
            "cached" => bytes(&text, "Cached") + bytes(&text, "SReclaimable"),
        };
        let (keys, names) = ("free active inactive buffers shared slab", "MemFree Active Inactive Buffers Shmem Slab");
        memory.extend(keys.split(' ').zip(names.split(' ').map(|name| bytes(&text, name))));
        Ok(memory)
    }

    /// How swap is used, in bytes.
    Volatile "ps.swap_memory" fn swap_memory(_cx) -> Map {
        let (text, counters) = (read("/proc/meminfo")?, read("/proc/vmstat")?);
        let (total, free) = (bytes(&text, "SwapTotal"), bytes(&text, "SwapFree"));
        let moved = |name| numbers_after(&counters, name).first().map_or(0, |pages| pages * rustix::param::page_size() as u64);
        let mut swap = usage(total, total.saturating_sub(free), free);
        swap.extend([("sin", moved("pswpin ")), ("sout", moved("pswpout "))]);
        Ok(swap)
    }

    /// The bytes of the file system that holds a path.
    Volatile "ps.disk_usage" fn disk_usage(_cx, path: String) -> Map {
        measure(&path)
    }

    /// Lists the file systems that are on a device, or with `all` every one.
    Volatile "ps.disk_partitions" fn disk_partitions(_cx, all: bool = false) -> Vec<Map> {
        partitions(all)
    }

    /// `ps.disk_partitions`, each with its `ps.disk_usage`.
    Volatile "ps.disk_partition_usage" fn disk_partition_usage(_cx, all: bool = false) -> Vec<Map> {
        let mut found = partitions(all)?;
        for partition in &mut found {
            partition.extend(measure(partition.str("mountpoint").unwrap_or_default()).unwrap_or_default());
        }
        Ok(found)
    }

    /// The counters of all network interfaces together, or of one; False if there is no such one.
    Volatile "ps.network_io_counters" fn network_io_counters(_cx, interface: Option<String> = None) -> Value {
        let text = read("/proc/net/dev")?;
        let mut rows = text.lines().filter_map(|line| line.trim_start().rsplit_once(':'))
            .filter(|(name, _)| interface.as_ref().is_none_or(|wanted| wanted == name));
        Ok(totals(&mut rows, &NETWORK_COUNTERS))
    }

    /// The counters of all disks together, or of one disk or partition; False if there is no such one.
    Volatile "ps.disk_io_counters" fn disk_io_counters(_cx, device: Option<String> = None) -> Value {
        let text = read("/proc/diskstats")?;
        let is_wanted = |name: &str| device.as_ref().map_or_else(|| Path::new("/sys/block").join(name).exists(), |it| it == name);
        let named = text.lines().map(|line| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()));
        let mut rows = named.filter_map(|line| line.split_once(' ')).filter(|(name, _)| is_wanted(name));
        Ok(totals(&mut rows, &DISK_COUNTERS))
    }
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().map_while(|word| word.parse().ok()).collect()
}

fn numbers_after(text: &str, label: &str) -> Vec<u64> {
    numbers(text.lines().find_map(|line| line.strip_prefix(label)).unwrap_or_default())
}

pub(super) fn booted() -> Result<i64> {
    Ok(numbers_after(&read("/proc/stat")?, "btime ").first().map_or(0, |seconds| *seconds as i64))
}

fn bytes(meminfo: &str, name: &str) -> u64 {
    numbers(field(meminfo, name).unwrap_or_default())
        .first()
        .map_or(0, |kibibytes| kibibytes * 1024)
}

fn percent(part: u64, whole: u64) -> f64 {
    (part as f64 * 1000.0 / whole.max(1) as f64).round() / 10.0
}

fn processor_ticks(per_cpu: bool) -> Result<Vec<Vec<u64>>> {
    let text = read("/proc/stat")?;
    let rows = text.lines().filter_map(|line| line.strip_prefix("cpu")?.split_once(' '));
    Ok(rows.filter(|(number, _)| number.is_empty() != per_cpu).map(|(_, it)| numbers(it)).collect())
}

fn one_or_each(mut values: Vec<Value>, per_cpu: bool) -> Value {
    if per_cpu { Value::List(values) } else { values.pop().unwrap_or_default() }
}

fn usage(total: u64, used: u64, free: u64) -> Map {
    map! { "total" => total, "used" => used, "free" => free, "percent" => percent(used, used + free) }
}

fn measure(path: &str) -> Result<Map> {
    let sizes = rustix::fs::statvfs(path).doing("measure", path)?;
    let blocks = [sizes.f_blocks, sizes.f_blocks.saturating_sub(sizes.f_bfree), sizes.f_bavail];
    let [total, used, free] = blocks.map(|count| count.saturating_mul(sizes.f_frsize));
    Ok(usage(total, used, free))
}

fn partitions(all: bool) -> Result<Vec<Map>> {
    let kinds = read("/proc/filesystems")?;
    let is_on_device = |kind: &str| {
        kind == "zfs" || kinds.lines().any(|line| line.strip_prefix('\t') == Some(kind))
    };
    let mounts = crate::disk::mounts()?.into_iter().filter(|it| all || is_on_device(&it.kind));
    let describe = |it: crate::disk::Mount| {
        map! { "device" => it.source, "mountpoint" => it.point, "fstype" => it.kind, "opts" => it.options }
    };
    Ok(mounts.map(describe).collect())
}

fn totals(rows: &mut dyn Iterator<Item = (&str, &str)>, counters: &[Counter]) -> Value {
    let rows: Vec<_> = rows.map(|(_, columns)| numbers(columns)).collect();
    let sum = |column: usize| rows.iter().filter_map(|row| row.get(column)).sum::<u64>();
    let sums = counters.iter().map(|(name, column, unit)| (*name, sum(*column) * unit));
    if rows.is_empty() { false.into() } else { Value::Map(sums.collect()) }
}
