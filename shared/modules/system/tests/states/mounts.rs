use pinch_runtime::args;

use crate::System;

#[test]
fn swap_is_turned_on_and_kept() {
    let system = System::with(&["swapon"]);
    system.write("proc/swaps", "Filename Type Size Used Priority\n");
    system.converge("mount.swap", args!["/swap-file"; config = system.path("fstab").as_path()]);
    assert_eq!(system.read("fstab"), "/swap-file\t\tnone\tswap\tdefaults\t0 0\n");
}

#[test]
fn what_is_mounted_is_not_unmounted_for_a_device_that_is_missing() {
    let system = System::with(&[]);
    system.write("proc/self/mounts", "/dev/sda1 /mnt/pinch-data ext4 rw 0 0\n");
    for device in ["UUID=0000", "/dev/unplugged"] {
        let args = args!["/mnt/pinch-data", device, "ext4"; config = &*system.path("fstab")];
        let comment = system.run("mount.mounted", args, false).comment;
        assert_eq!(comment, format!("{device} was not found, so /dev/sda1 stays mounted"));
    }
    assert_eq!(system.read("fstab"), "");
}

#[test]
fn an_fstab_entry_comes_and_goes_beside_the_others() {
    let system = System::with(&[]);
    system.write("fstab", "# root\n");
    let config = system.path("fstab");
    let present = args!["LABEL=data", "/data", "ext4"; mount = false, config = config.as_path()];
    system.converge("mount.fstab_present", present);
    assert_eq!(system.read("fstab"), "# root\nLABEL=data\t\t/data\text4\tdefaults\t0 0\n");
    system.converge("mount.fstab_absent", args!["LABEL=data", "/data"; config = config.as_path()]);
    assert_eq!(system.read("fstab"), "# root\n");
}

#[test]
fn an_entry_for_a_missing_disk_must_not_hold_up_the_boot() {
    let system = System::with(&[]);
    let config = system.path("etc/fstab");
    let with = |options: &str| args!["LABEL=data", "/data", "ext4", options; mount = false, config = &*config];
    assert!(system.run("mount.fstab_present", with("defaults"), false).comment.contains("nofail"));
    assert!(!config.exists());
    system.converge("mount.fstab_present", with("nofail"));
}

#[test]
fn an_export_replaces_only_its_own_line_and_a_refused_table_is_put_back() {
    let system = System::with(&[]);
    system.script("bin/exportfs", "! grep bogus etc/exports");
    system.write("etc/exports", "# shares\n/srv/a/  old(ro)\n/srv/ab *(ro)\n");
    let export =
        |options: &[&str]| args!["/srv/a"; hosts = "10.0.0.0/8", options = options.to_vec()];
    system.converge("nfs_export.present", export(&["rw", "sync"]));
    let table = "# shares\n/srv/a 10.0.0.0/8(rw,sync)\n/srv/ab *(ro)\n";
    assert_eq!(system.read("etc/exports"), table);
    for options in ["bogus", "ro) *(rw"] {
        assert_eq!(system.run("nfs_export.present", export(&[options]), false).result, Some(false));
        assert_eq!(system.read("etc/exports"), table);
    }
    system.converge("nfs_export.absent", args!["/srv/a"]);
    assert_eq!(system.read("etc/exports"), "# shares\n/srv/ab *(ro)\n");
}
