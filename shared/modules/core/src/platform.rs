//! What formulas ask before they choose their syntax: versions, and which module serves a name.

use pinch_runtime::{Callable, Cx, Error, functions};
use pinch_value::Map;

functions! {
    /// Compares two versions part by part, by `<`, `<=`, `==`, `!=`, `>=` or `>`. Unlike
    /// `pkg.version_cmp` it knows no package manager's rules.
    Volatile "pkg_resource.version_compare" fn version_compare(
        _cx, ver1: String, oper: String, ver2: String, ignore_epoch: bool = false,
    ) -> bool {
        let [left, right] = [&ver1, &ver2].map(|it| parts(it.split_once(':').filter(|_| ignore_epoch).map_or(it, |it| it.1)));
        let order = left.cmp(&right);
        Ok(match &*oper {
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            "==" => order.is_eq(),
            "!=" => order.is_ne(),
            ">=" => order.is_ge(),
            ">" => order.is_gt(),
            _ => return Err(Error::invalid(format!("'{oper}' is not one of <, <=, ==, !=, >= and >"))),
        })
    }

    /// The name of the module that would serve `module` in Salt on this device, such as `aptpkg`
    /// for `pkg`; or an empty string if there is no such module.
    Volatile "test.provider" fn provider(cx, module: String) -> String {
        let prefix = format!("{module}.");
        if !cx.describe(Callable::Function).iter().any(|it| it.name.starts_with(&prefix)) {
            return Ok(String::new());
        }
        Ok(provider_of(cx, &module).into())
    }

    /// For each module of this device, the name that `test.provider` gives and then its own.
    Volatile "test.providers" fn providers(cx) -> Map {
        let mut all = Map::new();
        for function in cx.describe(Callable::Function) {
            let module = function.name.split('.').next().unwrap_or_default();
            all.insert(provider_of(cx, module), module);
        }
        Ok(all)
    }
}

fn provider_of<'a>(cx: &Cx, module: &'a str) -> &'a str {
    let grains = cx.grains();
    match (module, grains.str("os_family").unwrap_or_default()) {
        ("service", _) if grains.str("init") == Some("systemd") => "systemd_service",
        ("service", "Debian") => "debian_service",
        ("service", "RedHat") => "rh_service",
        ("service", "Alpine" | "Gentoo") => "gentoo_service",
        ("service", _) => "linux_service",
        ("pkg", "Debian") => "aptpkg",
        ("pkg", "RedHat") => "yumpkg",
        ("pkg", "Alpine") => "apkpkg",
        ("pkg", _) => "opkg",
        ("user", _) => "useradd",
        ("group", _) => "groupadd",
        ("shadow", _) => "linux_shadow",
        ("sysctl", _) => "linux_sysctl",
        ("acl", _) => "linux_acl",
        ("cmd", _) => "cmdmod",
        ("locale", _) => "localemod",
        (same, _) => same,
    }
}

/// Runs of digits, of small letters and of anything else but dots. Numbers are padded, so that the
/// parts compare as text.
fn parts(version: &str) -> Vec<String> {
    let kind = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase(), *byte == b'.');
    let runs = version.as_bytes().chunk_by(|a, b| kind(a) == kind(b)).filter(|run| run[0] != b'.');
    let padded = |run: &[u8]| match String::from_utf8_lossy(run) {
        digits if run[0].is_ascii_digit() => format!("{digits:0>32}"),
        other => other.into(),
    };
    runs.map(padded).collect()
}
