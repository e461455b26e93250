//! Salt's keys that pinch does not act on, and what becomes of each.
//!
//! Most tune machinery that pinch does not have, and pass in silence. One that would restrict
//! access or change what runs stops the start, since to go on would be to do what the user forbade.

use pinch_value::Value;

use crate::Roles::{Agent, Both, Master};
use crate::{KEYS, Role, Roles};

pub(crate) enum Verdict {
    Silent,
    Warn(String),
    Stop(String),
}

/// Features that pinch lacks.
struct Missing {
    stops: bool,
    roles: Roles,
    /// A key does no harm while it is empty or false, or has the value after its `=`.
    names: &'static str,
    reason: &'static str,
}

static MISSING: &[Missing] = &[
    Missing {
        stops: true,
        roles: Master,
        names: "client_acl client_acl_blacklist eauth_acl_module sudo_acl",
        reason: "grants come from `external_auth` and `publisher_acl`, and root may run anything",
    },
    Missing {
        stops: true,
        roles: Master,
        names: "autoreject_file",
        reason: "accept and reject keys with pinch-key",
    },
    Missing {
        stops: true,
        roles: Master,
        names: "mine_get",
        reason: "every agent's mine data would be readable without this restriction",
    },
    Missing {
        stops: true,
        roles: Agent,
        names: "whitelist_state_modules",
        reason: "every state would stay callable; list those to leave out in `disable_modules`",
    },
    Missing {
        stops: true,
        roles: Agent,
        names: "sudo_user",
        reason: "jobs would run as the agent's own user",
    },
    Missing {
        stops: true,
        roles: Agent,
        names: "disabled_requisites global_state_conditions providers lock_saltenv",
        reason: "states would run differently without it",
    },
    Missing {
        stops: true,
        roles: Agent,
        names: "id_function",
        reason: "set `id`, which may hold {serial}, {mac}, {hostname} or {machine_id}",
    },
    Missing {
        stops: true,
        roles: Agent,
        names: "verify_master_pubkey_sign always_verify_signature",
        reason: "pin the master's key with `master_finger`",
    },
    Missing {
        stops: true,
        roles: Agent,
        names: "source_address source_interface_name",
        reason: "traffic would leave by any interface",
    },
    Missing {
        stops: true,
        roles: Both,
        names: "extmod_whitelist extmod_blacklist renderer_whitelist renderer_blacklist \
                file_ignore_regex fips_mode",
        reason: "it would restrict nothing",
    },
    Missing {
        stops: true,
        roles: Agent,
        names: "ext_pillar",
        reason: "a device's own pillar comes from `pillar_roots` alone",
    },
    Missing {
        stops: true,
        roles: Agent,
        names: "gitfs_remotes fileserver_backend=[roots]",
        reason: "only a master serves from git, so check the repository out in `file_roots`",
    },
    Missing {
        stops: true,
        roles: Both,
        names: "hgfs_remotes svnfs_remotes",
        reason: "check the repository out in `file_roots`",
    },
    Missing {
        stops: true,
        roles: Master,
        names: "master_tops",
        reason: "the top file alone assigns states",
    },
    Missing {
        stops: true,
        roles: Master,
        names: "order_masters cluster_id cluster_peers",
        reason: "several masters share a PostgreSQL `store`, and there is no syndic",
    },
    Missing {
        stops: true,
        roles: Both,
        names: "engines",
        reason: "run such code as a service of its own",
    },
    Missing {
        stops: false,
        roles: Master,
        names: "autosign_file autosign_grains_dir open_mode",
        reason: "agents' keys wait for pinch-key",
    },
    Missing {
        stops: false,
        roles: Both,
        names: "return ext_job_cache master_job_cache=local_cache",
        reason: "results go to the master's own store, and from there by `event_return` or `--return`",
    },
    Missing {
        stops: false,
        roles: Both,
        names: "module_dirs states_dirs grains_dirs runner_dirs render_dirs returner_dirs \
                utils_dirs",
        reason: "custom code comes from `_modules` and its kin in the state tree",
    },
    Missing {
        stops: false,
        roles: Both,
        names: "ssl",
        reason: "the link is always encrypted, without certificates",
    },
    Missing {
        stops: false,
        roles: Master,
        names: "state_events",
        reason: "set it on the agents, or give a run state_events=True",
    },
    Missing {
        stops: false,
        roles: Master,
        names: "pillar_opts",
        reason: "the master's configuration is never put in pillar",
    },
    Missing {
        stops: false,
        roles: Master,
        names: "rest_tornado rest_wsgi",
        reason: "the HTTP API takes its settings from `rest_cherrypy`",
    },
    Missing { stops: false, roles: Agent, names: "proxy_host", reason: "downloads do not use it" },
    Missing {
        stops: false,
        roles: Agent,
        names: "snapper_states",
        reason: "no snapshots are taken",
    },
    Missing {
        stops: false,
        roles: Agent,
        names: "discovery",
        reason: "set `master` to a name or an address",
    },
    Missing {
        stops: false,
        roles: Master,
        names: "job_cache=true",
        reason: "jobs are always stored, for `keep_jobs_seconds`",
    },
    Missing {
        stops: false,
        roles: Agent,
        names: "grains_blacklist",
        reason: "every grain is sent",
    },
    Missing {
        stops: false,
        roles: Master,
        names: "batch_safe_limit batch_safe_size",
        reason: "a job is batched only if it asks to be, as with `--batch`",
    },
    Missing {
        stops: false,
        roles: Agent,
        names: "state_queue",
        reason: "a state run waits for another only with queue=True",
    },
];

/// The starts of whole families of keys that mean nothing here.
const INERT_FAMILIES: &str = "\
    hgfs_ svnfs_ minionfs_ winrepo_ ssh_ syndic_ tcp_ zmq_ thin_ \
    thorium memcache_ saltpip_ log_fmt_ ipc_ django_auth_ eauth_tokens saltgui_";

/// What may follow `gitfs_` or `git_pillar_`: an option for every remote, or one of Salt's for its
/// git libraries.
const GIT_OPTIONS: &str = "all_saltenvs base branch depth disable_saltenv_mapping env fallback \
    global_lock insecure_auth mountpoint passphrase password privkey provider proxy pubkey \
    ref_types refspecs root saltenv_blacklist saltenv_whitelist ssl_verify update_interval user \
    verify_config";

/// The other keys that mean nothing here.
const INERT: &str = "\
    acceptance_wait_time_max add_proxymodule_to_opts allow_minion_key_revoke api_logfile \
    api_pidfile append_minionid_config_dirs archive_jobs auth_events auth_events_autosign_grains \
    auth_events_pend_autosign_grains auth_mode auth_retries auth_safemode auth_timeout auth_tries \
    autoload_dynamic_modules autosign_timeout \
    beacons_before_connect bootstrap_delay cache cache_jobs cache_sreqs clean_dynamic_modules \
    cli_summary client_acl_verify cluster_auto_replace_voters cluster_demote_cooldown \
    cluster_election_max cluster_election_min cluster_encryption_algorithm \
    cluster_isolated_filesystem cluster_join_timeout cluster_key_pass cluster_max_log_size \
    cluster_max_voters cluster_min_voters cluster_mode cluster_pki_dir cluster_pool_port \
    cluster_port cluster_pub_fingerprint cluster_secret cluster_voter_health_check_interval \
    cluster_voter_timeout cmd_safe color_theme con_cache conf_file cython_enable \
    decrypt_pillar_renderers detect_remote_minions \
    disable_aes_with_tls disable_grains disable_returners drop_messages_signature_fail dummy_pub \
    enable_fqdns_grains enable_gpu_grains enable_legacy_startup_events enable_lspci \
    enable_ssh_minions enable_zip_modules encryption_algorithm enforce_mine_cache env_cache \
    event_match_type event_publisher_niceness event_publisher_pub_hwm \
    event_return_niceness event_return_queue event_return_queue_max_seconds \
    extension_modules features fibre_channel_grains file_buffer_size \
    fileserver_events fileserver_interval fileserver_limit_traversal fileserver_list_cache_time \
    fileserver_update_niceness fileserver_verify_config gpg_cache gpg_cache_backend gpg_cache_ttl \
    grains_cache grains_cache_expiration grains_deep_merge \
    grains_refresh_every grains_refresh_pre_exec http_connect_timeout http_max_body \
    http_request_timeout iscsi_grains job_cache_store_endtime keep_acl_in_token key_cache \
    key_logfile key_pass key_url keysize local log_datefmt log_datefmt_logfile log_granular_levels \
    log_level_logfile log_rotate_backup_count log_rotate_max_bytes loop_interval \
    maintenance_interval maintenance_niceness master_alive_interval master_async_mworker \
    master_failback master_failback_interval master_id master_mworker_max_inflight \
    master_pubkey_signature master_roots master_sign_key_name master_sign_pubkey master_stats \
    master_stats_event_iter master_tops_first master_tries master_uri_format \
    master_use_pubkey_signature max_event_size max_open_files metadata_server_grains metrics \
    metaproxy min_extra_mods mine_return_job minimum_auth_version \
    minion_data_cache minion_data_cache_events minion_jid_queue_hwm \
    minion_restart_command minion_sign_messages modules_max_memory multifunc_ordered \
    multiprocessing mworker_niceness mworker_queue_niceness netapi_allow_raw_shell no_proxy \
    nvme_grains on_demand_ext_pillar optimization_order output_diff outputter_dirs pass_dir \
    pass_gnupghome pass_strict_fetch pass_to_ext_pillars pass_variable_prefix password \
    permissive_pki_access pillar_cache pillar_cache_backend pillar_cache_ttl \
    pillar_gitfs_ssl_verify pillar_mask_output pillar_raise_on_missing \
    pillar_roots_override_ext_pillar pillar_version ping_interval ping_on_rotate presence_events \
    preserve_minion_cache proxy_always_alive proxy_deep_merge_pillar_in_opts proxy_keep_alive \
    proxy_keep_alive_interval proxy_merge_grains_in_module proxy_merge_pillar_in_opts \
    proxy_merge_pillar_in_opts_strategy proxy_mines_pillar proxy_password proxy_port \
    proxy_username pub_hwm pub_ret pub_server_niceness pub_server_write_queue_size \
    publish_drain_timeout publish_port publish_session publish_signing_algorithm publish_timeout \
    queue_dirs random_reauth_delay random_startup_delay range_server reactor_niceness \
    reactor_refresh_interval reactor_worker_hwm reactor_worker_threads recon_randomize regen_thin \
    rejected_retry remote_minions_port rep_hwm req_server_niceness request_channel_timeout \
    request_channel_tries request_server_aes_session request_server_ttl \
    require_minion_sign_messages resolve_dns_fallback resource_pillar_key rest_timeout \
    restart_on_error retry_dns retry_dns_count return_retry_timer return_retry_timer_max \
    return_retry_tries roots_update_interval roster roster_defaults roster_file rosters \
    rotate_aes_key runner_returns s3fs_update_interval salt_cp_chunk_size salt_event_pub_hwm \
    scheduler_before_connect search serial show_jid show_timeout sign_pub_messages \
    signing_algorithm signing_key_pass snapper_states_config sock_pool_size source_publish_port \
    source_ret_port sqlite_queue_dir start_event_grains state_aggregate state_compress_ids \
    state_max_parallel state_output_pct state_tabular strip_colors \
    token_dir tracing transport unique_jid \
    update_restart_services update_url use_master_when_local use_os_truststore use_superseded \
    username verify_env win_gitrepos win_repo win_repo_mastercachefile worker_pools \
    worker_pools_enabled worker_threads yaml_utf8";

/// What to do about a key that is not in the table for this role.
pub(crate) fn judge(name: &str, value: &Value, role: Role) -> Verdict {
    if let Some((missing, harmless)) = missing_key(name) {
        let in_use = match harmless {
            Some(harmless) => !value.is_null() && *value != pinch_yaml::parse_arg(harmless),
            None => value.truthy(),
        };
        return match (in_use && missing.roles.include(role), missing.stops) {
            (false, _) => Verdict::Silent,
            (true, false) => Verdict::Warn(format!("has no effect: {}", missing.reason)),
            (true, true) => Verdict::Stop(format!(
                "is not supported: {}. Remove the key to go on without it",
                missing.reason
            )),
        };
    }
    // A dotted name is a setting of some module, such as `mysql.host`, and what has a driver is
    // an SDB profile.
    if name.contains('.')
        || value.get("driver").is_some()
        || INERT_FAMILIES.split(' ').any(|family| name.starts_with(family))
        || KEYS.iter().any(|key| key.name == name)
        || entry_for(INERT, name).is_some()
    {
        return Verdict::Silent;
    }
    let family = ["gitfs_", "git_pillar_"].into_iter().find(|it| name.starts_with(it));
    let options = family.iter().flat_map(|it| GIT_OPTIONS.split(' ').map(|end| [it, end].concat()));
    let options: Vec<String> = options.collect();
    if options.iter().any(|option| option == name) {
        return Verdict::Silent;
    }
    let known = options.iter().map(String::as_str).chain(known_names());
    Verdict::Warn(format!("is not a known key{}", pinch_value::did_you_mean(name, known)))
}

/// What follows `name` in its entry of a list. Every command reads its config as it starts, and a
/// search is quicker than splitting the list.
fn entry_for(list: &'static str, name: &str) -> Option<&'static str> {
    let starts = list.match_indices(name).filter(|(at, _)| *at == 0 || list[..*at].ends_with(' '));
    let mut rests = starts.filter_map(|(at, _)| list[at + name.len()..].split(' ').next());
    rests
        .find(|rest| rest.is_empty() || rest.starts_with('='))
        .filter(|_| !name.contains([' ', '=']))
}

fn missing_key(name: &str) -> Option<(&'static Missing, Option<&'static str>)> {
    MISSING.iter().find_map(|it| Some((it, entry_for(it.names, name)?.strip_prefix('='))))
}

fn missing() -> impl Iterator<Item = (&'static Missing, &'static str, Option<&'static str>)> {
    MISSING.iter().flat_map(|missing| {
        missing.names.split(' ').map(move |entry| match entry.split_once('=') {
            Some((name, harmless)) => (missing, name, Some(harmless)),
            None => (missing, entry, None),
        })
    })
}

fn known_names<'a>() -> impl Iterator<Item = &'a str> {
    let ours = KEYS.iter().map(|key| -> &'a str { key.name });
    ours.chain(missing().map(|(_, name, _)| -> &'a str { name })).chain(INERT.split(' '))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_on_two_lists() {
        let mut names: std::collections::HashSet<_> = KEYS.iter().map(|key| key.name).collect();
        // One role's key may be one that the other must refuse.
        let is_others = |name, roles| {
            KEYS.iter().any(|key| {
                key.name == name && key.roles != Both && roles != Both && key.roles != roles
            })
        };
        let foreign = missing().filter(|(it, name, _)| !is_others(*name, it.roles));
        for name in foreign.map(|(_, name, _)| name).chain(INERT.split(' ')) {
            assert!(names.insert(name), "{name}");
        }
    }
}
