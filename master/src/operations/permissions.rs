//! What each runner and each option of a job needs of someone who is not the master's owner.
//!
//! One that is not listed here is for owners only, and fails the walk in `tests/access`.

use self::Need::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It changes nothing, and filters what it gives by its caller. Both roles have it.
    View,
    /// The operator's role has it. It checks each device or job that it acts on.
    Operate,
    /// A grant that matches its name. No role has it.
    Grant,
    /// As `Grant`, but it reaches past any scope, so a user who is limited to some devices cannot
    /// have it.
    Fleet,
    /// As `Fleet`, and it lets its caller act as the master. So a grant must spell out its name,
    /// unless the user may call `salt.cmd` anyway.
    Code,
    Owner,
}

/// The built-in runners. A user's own needs a `Grant`.
pub const RUNNERS: &[(&str, Need)] = &[
    ("audit.export", Fleet),
    ("audit.search", Fleet),
    ("auth.create_token", Code),
    ("auth.list_sessions", Fleet),
    ("auth.list_tokens", Fleet),
    ("auth.revoke_sessions", Fleet),
    ("auth.revoke_token", Fleet),
    ("auth.whoami", View),
    ("budget.clear", Operate),
    ("budget.history", View),
    ("budget.lift", Operate),
    ("budget.set", Operate),
    ("budget.status", View),
    ("cache.grains", View),
    ("cache.pillar", Grant),
    ("cluster.drain", Fleet),
    ("cluster.forget", Fleet),
    ("cluster.status", Fleet),
    ("cluster.undrain", Fleet),
    ("config.values", View),
    ("console.list_admins", Fleet),
    ("console.remove_admin", Owner),
    ("console.setup", Owner),
    ("doc.runner", View),
    ("doc.wheel", View),
    ("event.read", View),
    ("event.send", Fleet),
    ("fileserver.dir_list", View),
    ("fileserver.envs", View),
    ("fileserver.file_list", View),
    ("fileserver.status", Grant),
    ("fileserver.update", Grant),
    ("fleet.history", View),
    ("fleet.hold", Operate),
    ("fleet.retire", Fleet),
    ("fleet.status", View),
    ("fleet.unhold", Operate),
    ("git_pillar.update", Grant),
    ("http.query", Code),
    ("jobs.active", View),
    ("jobs.exit_success", View),
    ("jobs.last_run", View),
    ("jobs.list_job", View),
    ("jobs.list_jobs", View),
    ("jobs.list_jobs_filter", View),
    ("jobs.list_page", View),
    ("jobs.lookup_jid", View),
    ("jobs.print_job", View),
    ("jobs.purge", Code),
    ("key.accept", Grant),
    ("key.accept_dict", Grant),
    ("key.delete", Grant),
    ("key.delete_dict", Grant),
    ("key.finger", View),
    ("key.gen", Grant),
    ("key.gen_accept", Fleet),
    ("key.list", View),
    ("key.list_all", View),
    ("key.name_match", View),
    ("key.print", View),
    ("key.reject", Grant),
    ("key.reject_dict", Grant),
    ("label.list", View),
    ("label.remove", Fleet),
    ("label.set", Fleet),
    ("manage.alived", View),
    ("manage.down", View),
    ("manage.not_present", View),
    ("manage.present", View),
    ("manage.status", View),
    ("manage.up", View),
    ("manage.versions", View),
    ("master.backup", Code),
    ("master.reload", Fleet),
    ("master.retire_keys", Fleet),
    ("master.rotate_key", Fleet),
    ("master.schedule", Fleet),
    ("mine.get", View),
    ("minions.connected", View),
    ("own_token.create", Grant),
    ("own_token.list", Grant),
    ("own_token.revoke", Grant),
    ("pillar.show_pillar", Grant),
    ("reactor.failures", Fleet),
    ("reactor.forget", Fleet),
    ("reactor.list", Grant),
    ("reactor.replay", Fleet),
    ("reactor.status", Grant),
    ("reactor.test", Code),
    ("release.clear_default", Fleet),
    ("release.create", Fleet),
    ("release.delete", Fleet),
    ("release.diff", Grant),
    ("release.let_go", Grant),
    ("release.list", View),
    ("release.set_default", Fleet),
    ("release.show", View),
    ("returners.forget", Fleet),
    ("returners.status", Grant),
    ("rollout.attach", View),
    ("rollout.bytes", View),
    ("rollout.cancel", Operate),
    ("rollout.list", View),
    ("rollout.pause", Operate),
    ("rollout.resume", Operate),
    ("rollout.retry", Operate),
    ("rollout.show", View),
    ("salt.cmd", Grant),
    ("salt.execute", Grant),
    ("saltutil.sync_all", Grant),
    ("saltutil.sync_modules", Grant),
    ("saltutil.sync_pillar", Grant),
    ("saltutil.sync_returners", Grant),
    ("saltutil.sync_runners", Grant),
    ("saltutil.sync_states", Grant),
    ("saltutil.sync_utils", Grant),
    ("sdb.get", Fleet),
    ("shell.end", Grant),
    ("shell.list", View),
    ("shell.recordings", View),
    ("state.event", View),
    ("state.orch", Grant),
    ("state.orch_show_sls", Grant),
    ("state.orchestrate", Grant),
    ("state.orchestrate_show_sls", Grant),
    ("state.orchestrate_single", Code),
    ("state.sls", Grant),
    ("test.arg", Grant),
    ("test.sleep", Grant),
    ("token.create", Fleet),
    ("token.delete", Fleet),
    ("token.list", Fleet),
];

/// The modules that `@wheel` covers, and `@runner` does not.
const WHEEL: [&str; 3] = ["config", "key", "minions"];

/// Runners whose arguments or return hold a secret, which no event, job or audit row may keep.
pub const SECRET: &[&str] = &[
    "auth.create_token",
    "console.setup",
    "key.gen",
    "key.gen_accept",
    "own_token.create",
    "token.create",
    "token.delete",
];

/// What a key of a job's request needs, beside the grant for its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// It only says where, when or how fast.
    Free,
    /// It is a command, so it needs what `cmd.run` would.
    Shell,
    /// It needs `allow:NAME`.
    Privilege(&'static str),
}

pub const SETTINGS: &[(&str, Setting)] = &[
    ("arg", Setting::Free),
    ("auto_revert", Setting::Free),
    ("batch", Setting::Free),
    ("batch_wait", Setting::Free),
    ("canary", Setting::Free),
    ("canary_pause", Setting::Free),
    ("canary_target", Setting::Free),
    ("deadline", Setting::Free),
    ("delimiter", Setting::Free),
    ("failhard", Setting::Free),
    ("follow", Setting::Free),
    ("fun", Setting::Free),
    ("health_check", Setting::Shell),
    ("health_timeout", Setting::Free),
    ("max_failures", Setting::Free),
    ("metadata", Setting::Free),
    ("per_site", Setting::Free),
    ("queue", Setting::Free),
    ("release", Setting::Free),
    ("ret", Setting::Privilege("returners")),
    ("site_label", Setting::Free),
    ("soak", Setting::Free),
    ("subset", Setting::Free),
    ("tgt", Setting::Free),
    ("tgt_type", Setting::Free),
    ("timeout", Setting::Free),
    ("window", Setting::Free),
];

/// What `role:viewer` may run on devices. None of it changes one, or shows pillar or a file.
pub const VIEWER_FUNCTIONS: &[&str] = &[
    "agent.version",
    "disk.inodeusage",
    "disk.percent",
    "disk.usage",
    "grains.get",
    "grains.item",
    "grains.items",
    "grains.ls",
    "network.interfaces",
    "network.ip_addrs",
    "network.ip_addrs6",
    "network.routes",
    "pkg.list_pkgs",
    "pkg.version",
    "service.enabled",
    "service.status",
    "status.cpuinfo",
    "status.loadavg",
    "status.meminfo",
    "status.uptime",
    "sys.doc",
    "sys.list_functions",
    "sys.list_modules",
    "test.ping",
    "test.version",
];

/// What `role:operator` adds, as long as it is given no `pillar`: templates trust that.
pub const OPERATOR_FUNCTIONS: &[&str] = &[
    "saltutil.refresh_grains",
    "saltutil.refresh_pillar",
    "saltutil.sync_all",
    "service.reload",
    "service.restart",
    "service.start",
    "service.stop",
    "state.apply",
    "state.highstate",
    "state.revert",
    "state.sls",
    "state.sls_id",
    "state.test",
    "system.reboot",
];

pub fn need_of(runner: &str, is_built_in: bool) -> Need {
    let listed = RUNNERS.iter().find(|(name, _)| *name == runner);
    listed.map_or(if is_built_in { Owner } else { Grant }, |(_, need)| *need)
}

/// `wheel` or `runner`.
pub fn family_of(runner: &str) -> &'static str {
    if runner.split('.').next().is_some_and(|it| WHEEL.contains(&it)) { "wheel" } else { "runner" }
}
