//! Tells a request that another site's page has made a browser send.

use http::header::{HOST, ORIGIN};

use crate::Request;

impl Request {
    /// A browser says where a request comes from in headers that no page can set or remove. A
    /// client that sends neither is no browser, and has no cookie but its own.
    pub fn is_from_another_site(&self) -> bool {
        let origin = self.head.headers.get(ORIGIN).map(|it| it.to_str().unwrap_or_default());
        is_foreign(self.header("sec-fetch-site"), origin, self.header(HOST))
    }
}

fn is_foreign(site: Option<&str>, origin: Option<&str>, host: Option<&str>) -> bool {
    match (site, origin) {
        // This holds behind a proxy too, which may have changed `Host`.
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            let named = origin.split_once("://").map(|(_, host)| host);
            !named.zip(host).is_some_and(|(named, host)| named.eq_ignore_ascii_case(host))
        }
        (None, None) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_host_and_port_is_the_same_site() {
        let rows = [
            (None, None, false),
            (None, Some("https://Master.example:8000"), false),
            (None, Some("https://master.example:8001"), true),
            (None, Some("https://master.example:8000.evil.example"), true),
            (None, Some("null"), true),
            (Some("same-origin"), Some("https://proxy.example"), false),
            (Some("same-site"), None, true),
            (Some("cross-site"), Some("https://master.example:8000"), true),
        ];
        for (site, origin, wanted) in rows {
            assert_eq!(is_foreign(site, origin, Some("master.example:8000")), wanted, "{origin:?}");
        }
    }
}
