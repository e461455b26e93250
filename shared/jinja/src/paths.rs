//! Paths beneath the roots, and the variables that tell a template its own.

use crate::Template;

pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// `path` from `folder`, without `.` and `..`, unless it leads out of the roots.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => parts.truncate(parts.len().checked_sub(1)?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// The variables that a file imported without context has for itself.
pub fn template_variables(path: &str) -> [(&'static str, String); 3] {
    let folder = folder(path);
    [
        ("tplfile", path.into()),
        ("tpldir", if folder.is_empty() { "." } else { folder }.into()),
        ("tpldot", folder.replace('/', ".")),
    ]
}

pub fn variables(template: Template<'_>) -> Vec<(&'static str, String)> {
    let folder = if template.sls.is_empty() { "" } else { folder(template.path) };
    let mut variables = vec![
        ("saltenv", template.saltenv.into()),
        ("sls", template.sls.into()),
        ("slspath", folder.into()),
        ("sls_path", folder.replace('/', "_")),
        ("slsdotpath", folder.replace('/', ".")),
        ("slscolonpath", folder.replace('/', ":")),
        ("tplpath", template.path.into()),
    ];
    variables.extend(template_variables(template.path));
    variables
}
