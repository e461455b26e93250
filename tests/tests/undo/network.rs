//! Real firewall rules and routes. The master and each agent have a network namespace of their own,
//! joined by veth pairs, and nothing else is reachable from them.

use std::process::Command;

use pinch_tests::{Fleet, Process, binary, can, json, wait_until};

const MASTER: &str = "10.9.0.1";
const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

struct Site {
    fleet: Fleet,
    _master: Process,
}

impl Site {
    /// Two devices, `a` and `b`, whose route to the master is in `route.conf`.
    fn new(sls: &str) -> Option<Self> {
        let trial =
            "ip link add name v0 type veth peer name v1 && nft add table ip t && iptables -S";
        let mut tried = Command::new("unshare");
        tried.args(["-Urn", "sh", "-c", trial]).env("PATH", PATH);
        let has_all = tried.output().is_ok_and(|it| it.status.success());
        if !can(has_all, "network namespaces, ip, nft and iptables") {
            return None;
        }
        let plan = Fleet::plan().master(json!({"interface": MASTER}));
        let mut fleet = plan.file("srv/main.sls", sls).lay_out();
        let script = format!("ip link set lo up && ip address add {MASTER} dev lo && exec \"$@\"");
        let mut command = Command::new("unshare");
        command.args(["-Urn", "sh", "-c", &script, "sh"]).env("PATH", PATH);
        command.arg(binary("pinch-master")).arg("-c").arg(fleet.path("master/conf"));
        let master = Process::start(command, &fleet.path("master/log"));
        wait_until("the master", || fleet.run("pinch-run", &["manage.up"]).code == 0);
        let pid = master.pid().to_string();
        for (id, net) in [("a", "10.9.1"), ("b", "10.9.2")] {
            fleet.configure_agent(id, json!({"master": MASTER}));
            let route = fleet.write(&format!("{id}/route.conf"), &format!("via {net}.1\n"));
            let script = format!(
                "ip link add eth0 type veth peer name to-{id} netns {pid} && \
                 nsenter -t {pid} -n sh -c 'ip address add {net}.1/24 dev to-{id}; ip link set to-{id} up' && \
                 ip address add {net}.2/24 dev eth0 && ip link set eth0 up && \
                 ip route add {MASTER} $(cat {}) && exec \"$@\"",
                route.display()
            );
            let mut command = Command::new("nsenter");
            command.args(["-t", &pid, "-U", "--preserve-credentials", "unshare", "-n"]);
            command.args(["sh", "-c", &script, "sh"]).env("PATH", PATH);
            command.arg(binary("pinch-agent")).arg("-c").arg(fleet.path(id).join("conf"));
            fleet.start_agent_as(id, command);
            fleet.wait_up(id);
        }
        Some(Self { fleet, _master: master })
    }

    /// The canary must come back as `command` showed it, and the other device must get nothing.
    #[track_caller]
    fn roll_out_and_come_back(&self, command: &str) {
        let show = || self.fleet.job(&["*", "cmd.run", command]).expect(0, &[]).json();
        let before = show();
        let jid =
            self.fleet.submit(&["--canary=1", "--auto-revert=3s", "*", "state.apply", "main"]);
        assert_eq!(self.fleet.wait_outcomes(&jid), json!({"reverted": ["a"], "skipped": ["b"]}));
        let returned = self.fleet.wait_return(&jid, "a");
        let step = crate::undo_step(&returned);
        assert!(step["comment"].as_str().unwrap().contains("no fresh connection"), "{returned}");
        assert_eq!(show(), before);
    }
}

#[test]
fn an_nftables_rule_that_blocks_new_connections_is_undone_and_the_rollout_stops() {
    let Some(site) = Site::new(&format!(
        "added: {{nftables.table_present: []}}
block: {{nftables.insert: [chain: out, connstate: new, destination: {MASTER}, jump: drop, save: '@ROOT@/saved']}}"
    )) else {
        return;
    };
    // With this rule the kernel knows the open connection, which the new rule then spares.
    let firewall = "nft 'add table ip filter; \
        add chain ip filter out { type filter hook output priority 0; }; \
        add rule ip filter out ct state established accept'";
    site.fleet.job(&["*", "cmd.run", firewall]).expect(0, &[]);
    site.roll_out_and_come_back("nft list ruleset");
    assert!(!site.fleet.path("saved").exists());
    assert_eq!(site.fleet.log("a").matches("connected to").count(), 1, "the old link was cut");
}

#[test]
fn an_iptables_policy_and_a_sysctl_that_cut_the_link_are_undone() {
    let sls = "
net.ipv4.ip_default_ttl: {sysctl.present: [value: 7, config: '@ROOT@/sysctl.conf']}
extra: {iptables.chain_present: []}
ssh: {iptables.append: [chain: INPUT, proto: tcp, dport: 22, jump: ACCEPT]}
closed: {iptables.set_policy: [chain: INPUT, policy: DROP]}
";
    if let Some(site) = Site::new(sls) {
        site.roll_out_and_come_back("iptables -S; cat /proc/sys/net/ipv4/ip_default_ttl");
    }
}

#[test]
fn a_file_that_breaks_the_route_is_undone_and_its_watcher_run_again() {
    let sls = format!(
        "{{% set conf = '@ROOT@/' ~ grains.id ~ '/route.conf' %}}
conf: {{file.managed: [name: {{{{conf}}}}, contents: via 10.9.1.99]}}
route: {{cmd.run: [name: 'ip route replace {MASTER} $(cat {{{{conf}}}})', onchanges: [conf]]}}"
    );
    if let Some(site) = Site::new(&sls) {
        site.roll_out_and_come_back("ip route show via 10.9.1.1; ip route show via 10.9.1.99");
    }
}
