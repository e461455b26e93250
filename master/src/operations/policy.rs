//! Decides by the config's grants. docs/access.md says the same for users.

use pinch_proto::AgentId;
use pinch_runtime::Args;
use pinch_value::{Map, Value};

use super::indirect::{self, Indirect, SHELL};
use super::permissions::{self, Need, OPERATOR_FUNCTIONS, SETTINGS, Setting, VIEWER_FUNCTIONS};
use super::{Action, Origin, Policy, Principal};
use crate::access::{Account, Grant, PEER, Pattern, Role, Rules, What};
use crate::limits::INDIRECT_CALLS;

/// Owners may do all that is not blacklisted, and everyone else what they are granted.
pub struct Granted;

impl Policy for Granted {
    fn authorise(
        &self,
        rules: &Rules,
        principal: &Principal,
        action: &Action<'_>,
    ) -> Result<(), String> {
        check_blacklist(rules, principal, action)?;
        let account = match (&principal.account, principal.origin, action) {
            (Some(account), ..) => account,
            (None, Origin::Webhook, Action::Hook { .. }) => return Ok(()),
            (None, ..) if principal.is_owner() => return Ok(()),
            (None, ..) => return Err("log in first".into()),
        };
        match *action {
            Action::Run { function: "auth.whoami", .. } => Ok(()),
            Action::Use { privilege, targets, .. } if account.is_service() => {
                check_privilege(account, privilege, targets)
            }
            Action::Match { .. } | Action::Listen | Action::Job { .. } if account.is_service() => {
                Err(format!("{} has grants only for webhooks or metrics", account.name))
            }
            // What these give is filtered.
            Action::Match { .. } | Action::Listen => Ok(()),
            Action::Run { function: "event.read", .. } if principal.is_nested => Ok(()),
            Action::Job { function, args, targets, request } => {
                if account.backend == PEER && function.starts_with("publish.") {
                    return Err("publish.* cannot be published".into());
                }
                check_settings(account, request, targets)?;
                match function == "saltutil.find_job" && account.backend != PEER {
                    true => Ok(()),
                    false => {
                        check_call(account, function, &Args::from_list(args.into()), targets, 0)
                    }
                }
            }
            Action::Run { function, args, is_built_in } => {
                check_runner(account, function, args, permissions::need_of(function, is_built_in))
            }
            Action::Stage => {
                let copies =
                    |it: &Grant| matches!(&it.what, What::Function(it) if it.names("cp.receive"));
                require(account, &[], &copies, || "cp.receive".into())
            }
            Action::Hook { .. } => {
                let acts = |it: &Grant| match it.what {
                    What::Privilege(name) => name == "hook",
                    What::Role(_) => false,
                    _ => true,
                };
                require(account, &[], &acts, || "allow:hook".into())
            }
            Action::Use { privilege: "metrics", .. } if !account.is_limited() => {
                require(account, &[], &|_| true, || "allow:metrics".into())
            }
            Action::Use { privilege, targets, .. } => check_privilege(account, privilege, targets),
        }
    }
}

fn check_blacklist(
    rules: &Rules,
    principal: &Principal,
    action: &Action<'_>,
) -> Result<(), String> {
    let is_job = matches!(action, Action::Job { .. });
    // An owner who is barred must still be able to mend that.
    let is_bound = principal.account.is_some() || (is_job && principal.origin == Origin::Console);
    if is_bound && rules.bars_user(&principal.user) {
        return Err(format!("{} is in publisher_acl_blacklist", principal.user));
    }
    let names = match *action {
        _ if !rules.bars_functions() => return Ok(()),
        Action::Job { function, args, request, .. } => {
            let mut names = indirect::named_by(function, &Args::from_list(args.into()));
            let has_shell = given(request).any(|(key, _)| setting(key) == Some(Setting::Shell));
            names.extend(has_shell.then(|| SHELL.into()));
            names
        }
        Action::Run { function: "salt.cmd", args, .. } => {
            Vec::from_iter(args.named.get("fun").or(args.positional.first()).map(Value::to_string))
        }
        Action::Use { privilege: "shell", .. } => vec![SHELL.into()],
        _ => return Ok(()),
    };
    let barred = names.iter().find(|name| rules.bars_function(name));
    barred.map_or(Ok(()), |name| Err(format!("{name:.200} is in publisher_acl_blacklist")))
}

fn given(request: &Map) -> impl Iterator<Item = (&str, &Value)> {
    let each = request.iter().map(|(key, value)| (key.as_str().unwrap_or_default(), value));
    each.filter(|(_, value)| !value.is_null() && value.as_str() != Some(""))
}

fn setting(key: &str) -> Option<Setting> {
    SETTINGS.iter().find(|(name, _)| *name == key).map(|(_, setting)| *setting)
}

fn check_settings(account: &Account, request: &Map, targets: &[AgentId]) -> Result<(), String> {
    for (key, value) in given(request) {
        let checked = match setting(key) {
            Some(Setting::Free) => Ok(()),
            Some(Setting::Shell) => {
                let command = Args { positional: vec![value.clone()], named: Map::new() };
                check_call(account, SHELL, &command, targets, 0)
            }
            Some(Setting::Privilege(_)) if runs_anything(account) => Ok(()),
            Some(Setting::Privilege(name)) => check_privilege(account, name, targets),
            None => Err("it is for the master's owner only".into()),
        };
        checked.map_err(|why| format!("for the option {key}, {why}"))?;
    }
    Ok(())
}

/// One grant must cover every target.
fn covers(account: &Account, targets: &[AgentId], fits: &dyn Fn(&Grant) -> bool) -> bool {
    let reaches = |grant: &Grant| targets.iter().all(|id| account.reaches(grant, id.as_str()));
    account.grants().iter().any(|grant| fits(grant) && reaches(grant))
}

/// The error names no device, since the user may not know of it.
fn require(
    account: &Account,
    targets: &[AgentId],
    fits: &dyn Fn(&Grant) -> bool,
    what: impl Fn() -> String,
) -> Result<(), String> {
    match () {
        () if covers(account, targets, fits) => Ok(()),
        () if covers(account, &[], fits) => Err(format!(
            "no one grant of {}'s allows {} on every device of this target",
            account.name,
            what()
        )),
        () => Err(format!("{} has no grant for {}", account.name, what())),
    }
}

fn check_privilege(account: &Account, name: &str, targets: &[AgentId]) -> Result<(), String> {
    // A use that names no device concerns them all, so it needs a grant with no scope.
    let fits = |it: &Grant| {
        matches!(it.what, What::Privilege(it) if it == name)
            && (!targets.is_empty() || it.scope.is_none())
    };
    require(account, targets, &fits, || format!("allow:{name}"))
}

pub(super) fn allows_call(grant: &Grant, function: &str, args: &Args) -> bool {
    match &grant.what {
        What::Function(pattern) => pattern.allows(function, args),
        What::Role(role) => {
            VIEWER_FUNCTIONS.contains(&function)
                || (*role == Role::Operator
                    && OPERATOR_FUNCTIONS.contains(&function)
                    && indirect::argument(function, args, "pillar").is_none())
        }
        _ => false,
    }
}

fn check_call(
    account: &Account,
    function: &str,
    args: &Args,
    targets: &[AgentId],
    depth: usize,
) -> Result<(), String> {
    let is_fenced = || {
        let names = |it: &Grant| match &it.what {
            What::Function(pattern) => pattern.names(function),
            What::Role(role) => *role == Role::Operator && OPERATOR_FUNCTIONS.contains(&function),
            _ => false,
        };
        covers(account, targets, &names)
    };
    let what =
        || format!("{function:.200}{}", if is_fenced() { " with these arguments" } else { "" });
    require(account, targets, &|it| allows_call(it, function, args), what)?;
    if let Some(command) = indirect::health_check(args) {
        check_call(account, SHELL, &command, targets, depth)
            .map_err(|why| format!("for health_check, {why}"))?;
    }
    let any = |fits: &dyn Fn(&Pattern) -> bool| {
        covers(account, targets, &|it| matches!(&it.what, What::Function(pattern) if fits(pattern)))
    };
    match indirect::of(function, args) {
        None => Ok(()),
        Some(_) if any(&|it| it.names(SHELL) && !it.is_fenced()) => Ok(()),
        Some(Indirect::Call(inner, args)) if depth < INDIRECT_CALLS => {
            check_call(account, &inner, &args, targets, depth + 1)
                .map_err(|why| format!("for {function}, {why}"))
        }
        Some(Indirect::Code) if any(&|it| it.spells(function) && it.allows(function, args)) => {
            Ok(())
        }
        Some(Indirect::Unclear(needed)) => Err(format!(
            "what this {function} would run is unclear, so give it {needed}, or have a grant for {SHELL}"
        )),
        Some(_) => Err(format!(
            "{function:.200} runs code from its arguments, so it needs a grant that spells out its name, or one for {SHELL}"
        )),
    }
}

/// If a grant allows a runner, says whether it spells out the name.
fn master_grant(grant: &Grant, function: &str, args: &Args) -> Option<bool> {
    let What::Master { group, only } = &grant.what else { return None };
    let (family, (module, rest)) = (permissions::family_of(function), function.split_once('.')?);
    let is_family = group.strip_suffix('s').unwrap_or(group) == family;
    let name = if is_family { function } else { (group == module).then_some(rest)? };
    only.as_ref().map_or(Some(false), |only| only.allows(name, args).then(|| only.spells(name)))
}

/// Whether it may call `salt.cmd` with any arguments, and so can do all that the master can.
pub(super) fn runs_anything(account: &Account) -> bool {
    let is_open =
        |it: &Grant| !matches!(&it.what, What::Master { only: Some(only), .. } if only.is_fenced());
    covers(account, &[], &|it| {
        is_open(it) && master_grant(it, "salt.cmd", &Args::default()).is_some()
    })
}

pub(super) fn check_runner(
    account: &Account,
    function: &str,
    args: &Args,
    need: Need,
) -> Result<(), String> {
    let fits = |grant: &Grant| match (&grant.what, need) {
        (What::Role(_), Need::View) | (What::Role(Role::Operator), Need::Operate) => true,
        _ => master_grant(grant, function, args).is_some(),
    };
    require(account, &[], &fits, || {
        format!("the {} function {function:.200}", permissions::family_of(function))
    })?;
    let is_spelt = || covers(account, &[], &|it| master_grant(it, function, args) == Some(true));
    match need {
        Need::View | Need::Operate | Need::Grant => Ok(()),
        Need::Owner => Err(format!("{function} is for the master's owner only")),
        _ if runs_anything(account) => Ok(()),
        _ if account.is_limited() => Err(format!(
            "{function} is for the whole fleet, and {} is limited to some devices",
            account.name
        )),
        Need::Code if !is_spelt() => Err(format!(
            "{function} needs a grant that spells out its name, such as {{'@runner': ['{function}']}}"
        )),
        Need::Fleet | Need::Code => Ok(()),
    }
}
