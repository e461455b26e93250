//! The grains that describe the board: processor, memory, disks, firmware and virtualisation.

use pinch_value::{Map, Value, map};

use super::machine::Machine;
use crate::kernel::{field, fields};

/// Grains and their files in `/sys/class/dmi/id`.
const DMI: [(&str, &str); 8] = [
    ("biosvendor", "bios_vendor"),
    ("biosversion", "bios_version"),
    ("biosreleasedate", "bios_date"),
    ("boardname", "board_name"),
    ("manufacturer", "sys_vendor"),
    ("productname", "product_name"),
    ("serialnumber", "product_serial"),
    ("uuid", "product_uuid"),
];

/// The `virtual` grain by a word in the firmware's maker or product name.
const HYPERVISORS: [(&str, &str); 9] = [
    ("QEMU", "kvm"),
    ("KVM", "kvm"),
    ("Amazon EC2", "Nitro"),
    ("Google Compute", "gce"),
    ("VMware", "VMware"),
    ("VirtualBox", "VirtualBox"),
    ("Virtual Machine", "VirtualPC"),
    ("Parallels", "Parallels"),
    ("Xen", "xen"),
];

/// Makers of graphics cards by their PCI id.
const GPU_VENDORS: [(&str, &str); 7] = [
    ("0x10de", "nvidia"),
    ("0x1002", "amd"),
    ("0x8086", "intel"),
    ("0x15ad", "vmware"),
    ("0x102b", "matrox"),
    ("0x1a03", "aspeed"),
    ("0x1013", "cirrus logic"),
];

const SECURE_BOOT: &str =
    "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

pub fn grains(machine: &Machine<'_>) -> Map {
    let (cpu, memory) = (machine.text("proc/cpuinfo"), machine.text("proc/meminfo"));
    let first_of = |names: &[&str]| names.iter().find_map(|name| field(&cpu, name));
    let flags = first_of(&["flags", "Features"]).unwrap_or_default();
    let mebibytes = |name| {
        let kibibytes =
            field(&memory, name).and_then(|it| it.split(' ').next()?.parse::<u64>().ok());
        kibibytes.unwrap_or_default() / 1024
    };
    let mut grains = map! {
        "num_cpus" => fields(&cpu).filter(|(name, _)| *name == "processor").count().max(1),
        "cpu_model" => first_of(&["model name", "Processor", "cpu model", "uarch"]).unwrap_or("Unknown"),
        "cpu_flags" => flags.split_whitespace().collect::<Value>(),
        "mem_total" => mebibytes("MemTotal"),
        "swap_total" => mebibytes("SwapTotal"),
        "efi" => machine.has("sys/firmware/efi"),
        "efi-secure-boot" => std::fs::read(machine.path(SECURE_BOOT)).is_ok_and(|it| it.ends_with(&[1])),
    };
    grains.extend(disks(machine));
    grains.extend(gpus(machine));
    grains.extend(board(machine, &cpu));
    let firmware = ["manufacturer", "productname"].map(|key| grains.str(key).unwrap_or_default());
    let (kind, subtype) = virtualisation(machine, &firmware.join(" "), flags);
    grains.insert("virtual", kind);
    grains.extend(subtype.map(|subtype| ("virtual_subtype", subtype)));
    grains
}

fn disks(machine: &Machine<'_>) -> Map {
    let mut disks = machine.names("sys/block");
    // Loop and RAM devices have none.
    disks.retain(|name| machine.has(&format!("sys/block/{name}/device")));
    let solid = |name: &&String| machine.text(&format!("sys/block/{name}/queue/rotational")) == "0";
    let ssds: Value = disks.iter().filter(solid).collect();
    map! { "disks" => disks, "ssds" => ssds }
}

/// A model is named as `lspci` names one that its database lacks.
fn gpus(machine: &Machine<'_>) -> Map {
    let mut gpus = Vec::new();
    for slot in machine.names("sys/bus/pci/devices") {
        let text = |name| machine.text(&format!("sys/bus/pci/devices/{slot}/{name}"));
        // Display controllers and processing accelerators.
        if matches!(text("class").get(..4), Some("0x03" | "0x12")) {
            let vendor = text("vendor");
            let name = GPU_VENDORS.iter().find(|it| it.0 == vendor).map_or("unknown", |it| it.1);
            gpus.push(
                map! { "vendor" => name, "model" => text("device").replace("0x", "Device ") },
            );
        }
    }
    map! { "num_gpus" => gpus.len(), "gpus" => gpus }
}

/// A PC describes itself through DMI, and most other boards through the device tree.
fn board(machine: &Machine<'_>, cpu: &str) -> Map {
    let dmi = DMI.map(|(grain, file)| (grain, machine.text(&format!("sys/class/dmi/id/{file}"))));
    let mut grains: Map = dmi.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    for (grain, salts_grain, in_tree, in_cpuinfo) in [
        ("board_model", "productname", "sys/firmware/devicetree/base/model", "Model"),
        ("board_serial", "serialnumber", "sys/firmware/devicetree/base/serial-number", "Serial"),
    ] {
        let tree = machine.text(in_tree);
        let sources = [Some(&*tree), field(cpu, in_cpuinfo), grains.str(salts_grain)];
        // Some boards that have no serial number report zeroes.
        let known = sources.into_iter().flatten().find(|text| !text.trim_matches('0').is_empty());
        if let Some(value) = known.map(Value::from) {
            if !grains.contains(salts_grain) {
                grains.insert(salts_grain, &value);
            }
            grains.insert(grain, value);
        }
    }
    let model = machine.text("sys/firmware/devicetree/base/model");
    if let Some((maker, product)) =
        model.split_once(',').filter(|_| !grains.contains("manufacturer"))
    {
        grains.extend([("manufacturer", maker), ("productname", product)]);
    }
    grains
}

fn virtualisation(
    machine: &Machine<'_>,
    firmware: &str,
    flags: &str,
) -> (&'static str, Option<&'static str>) {
    match &*machine.text("run/systemd/container") {
        _ if machine.has(".dockerenv") => return ("container", Some("Docker")),
        _ if machine.has("run/.containerenv") => return ("container", Some("Podman")),
        "lxc" | "lxc-libvirt" => return ("container", Some("LXC")),
        "" => {}
        _ => return ("container", None),
    }
    match HYPERVISORS.iter().find(|(word, _)| firmware.contains(word)) {
        Some((_, kind)) => (kind, None),
        None if flags.split(' ').any(|flag| flag == "hypervisor") => ("virtual", None),
        None => ("physical", None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grains::machine::picture;

    #[test]
    fn a_graphics_card_is_known_without_its_driver() {
        let root = picture(&[
            ("sys/bus/pci/devices/1/class", b"0x020000\n"),
            ("sys/bus/pci/devices/2/class", b"0x030200\n"),
            ("sys/bus/pci/devices/2/vendor", b"0x10de\n"),
            ("sys/bus/pci/devices/2/device", b"0x1eb8\n"),
            (SECURE_BOOT, &[6, 0, 0, 0, 1]),
        ]);
        let grains = grains(&Machine(root.path()));
        assert_eq!(
            ["gpus", "num_gpus", "efi-secure-boot"].map(|key| grains.get(key).unwrap().to_string()),
            ["[{'vendor': 'nvidia', 'model': 'Device 1eb8'}]", "1", "True"]
        );
    }

    #[test]
    fn a_pi_gives_its_model_and_serial() {
        let cpu = b"processor\t: 0\nmodel name\t: ARMv6\nFeatures\t: half vfp\n\nSerial\t\t: 00000000a1b2\n";
        let root = picture(&[
            ("proc/cpuinfo", cpu),
            ("proc/meminfo", b"MemTotal:         439460 kB\n"),
            ("sys/firmware/devicetree/base/model", b"Raspberry Pi Zero W Rev 1.1\0"),
            ("sys/block/mmcblk0/device/type", b"SD"),
            ("sys/block/loop0/size", b"0"),
        ]);
        let grains = grains(&Machine(root.path()));
        let keys = [
            "board_model",
            "board_serial",
            "serialnumber",
            "mem_total",
            "cpu_flags",
            "disks",
            "virtual",
        ];
        assert_eq!(
            keys.map(|key| grains.get(key).unwrap().to_string()).join("|"),
            "Raspberry Pi Zero W Rev 1.1|00000000a1b2|00000000a1b2|429|['half', 'vfp']|['mmcblk0']|physical"
        );
    }
}
