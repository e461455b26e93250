//! OpenID Connect's authorization code flow, with PKCE.
//!
//! The master keeps nothing of a sign-on that is under way. The browser holds one secret in a
//! cookie, and the state, the nonce and the code's verifier all come from it. Calls to the provider
//! block, and follow no redirect.

mod id_token;

use std::path::PathBuf;

use base64ct::{Base64, Base64UrlUnpadded, Encoding};
use http::Uri;
use http::header::AUTHORIZATION;
use pinch_value::{Map, Value, did_you_mean, json};
use ring::digest::{SHA256, digest};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use self::id_token::Expected;
use crate::formats::escaped;
use crate::limits::{PROVIDER_BYTES, PROVIDER_TIME};
use crate::remote::is_loopback;

const KEYS: [&str; 8] = [
    "^issuer",
    "^client_id",
    "^client_secret",
    "^redirect_uri",
    "^scopes",
    "^username_claim",
    "^groups_claim",
    "^ca_file",
];

pub struct Provider {
    issuer: String,
    client_id: String,
    client_secret: Option<String>,
    redirect_uri: String,
    scopes: String,
    username_claim: String,
    groups_claim: String,
    ca_file: Option<PathBuf>,
}

/// What a provider says of itself.
pub struct Discovered(Map);

/// Who the provider says has signed on.
pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
}

/// One sign-on, known by its secret. That is also its code verifier.
pub struct Attempt(pub String);

fn hashed(text: &str) -> String {
    Base64UrlUnpadded::encode_string(digest(&SHA256, text.as_bytes()).as_ref())
}

impl Attempt {
    pub fn begin() -> Self {
        Self(Base64UrlUnpadded::encode_string(&pinch_link::random::<32>()))
    }

    pub fn state(&self) -> String {
        hashed(&format!("state {}", self.0))
    }

    fn nonce(&self) -> String {
        hashed(&format!("nonce {}", self.0))
    }
}

/// Secrets and signing keys travel by these addresses.
fn safe_url<'a>(name: &str, url: &'a str) -> Result<&'a str, String> {
    let parsed = url.parse::<Uri>().unwrap_or_default();
    match (parsed.scheme_str(), parsed.host()) {
        (Some("https"), Some(_)) => Ok(url),
        (Some("http"), Some(host)) if is_loopback(host) => Ok(url),
        _ => Err(format!("{name} must be an https:// URL, not {url:?}")),
    }
}

impl Discovered {
    fn url(&self, name: &str) -> Result<&str, String> {
        safe_url(&format!("the provider's {name}"), self.0.str(name).unwrap_or_default())
    }
}

impl Provider {
    /// From the keys that begin with `^` in the `oidc` block of `external_auth`.
    pub fn new(block: &Map) -> Result<Self, String> {
        let mut keys = block.keys().filter_map(Value::as_str).filter(|key| key.starts_with('^'));
        if let Some(key) = keys.find(|key| !KEYS.contains(key)) {
            return Err(format!("{key} is not a known key{}", did_you_mean(key, KEYS)));
        }
        let text = |key: &str| match block.get(key).filter(|value| value.truthy())? {
            Value::List(words) => {
                Some(Vec::from_iter(words.iter().map(Value::to_string)).join(" "))
            }
            value => Some(value.to_string()),
        };
        let needed = |key: &str| text(key).ok_or(format!("{key} must be set"));
        let scopes = text("^scopes").unwrap_or("email profile".into());
        let others = scopes.split_whitespace().filter(|scope| *scope != "openid");
        Ok(Self {
            issuer: safe_url("^issuer", &needed("^issuer")?)?.into(),
            client_id: needed("^client_id")?,
            client_secret: text("^client_secret"),
            redirect_uri: safe_url("^redirect_uri", &needed("^redirect_uri")?)?.into(),
            scopes: others.fold("openid".into(), |all, scope| format!("{all} {scope}")),
            username_claim: text("^username_claim").unwrap_or("email".into()),
            groups_claim: text("^groups_claim").unwrap_or("groups".into()),
            ca_file: text("^ca_file").map(Into::into),
        })
    }

    fn agent(&self) -> Result<ureq::Agent, String> {
        let roots = crate::tls::roots(self.ca_file.as_deref())?;
        let roots: Vec<_> = roots.iter().map(|it| Certificate::from_der(it).to_owned()).collect();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(crate::tls::provider())
            .root_certs(RootCerts::Specific(roots.into()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(PROVIDER_TIME))
            .max_redirects(0)
            .http_status_as_error(false)
            .accept("application/json");
        Ok(config.build().new_agent())
    }

    pub fn discover(&self) -> Result<Discovered, String> {
        let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let found = answer(&url, self.agent()?.get(&url).call())?;
        match found.str("issuer").unwrap_or_default() {
            issuer if issuer == self.issuer => Ok(Discovered(found)),
            other => Err(format!("the provider calls itself {other:?}; ^issuer must be the same")),
        }
    }

    /// Where the browser is sent to sign on.
    pub fn sign_on_url(&self, found: &Discovered, attempt: &Attempt) -> Result<String, String> {
        let url = found.url("authorization_endpoint")?;
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("response_type", "code")
            .append_pair("client_id", &self.client_id)
            .append_pair("redirect_uri", &self.redirect_uri)
            .append_pair("scope", &self.scopes)
            .append_pair("state", &attempt.state())
            .append_pair("nonce", &attempt.nonce())
            .append_pair("code_challenge", &hashed(&attempt.0))
            .append_pair("code_challenge_method", "S256")
            .finish();
        Ok(format!("{url}{}{query}", if url.contains('?') { '&' } else { '?' }))
    }

    /// Trades the code that the browser has brought back for the provider's word.
    pub fn redeem(
        &self,
        found: &Discovered,
        attempt: &Attempt,
        code: &str,
    ) -> Result<Person, String> {
        let agent = self.agent()?;
        let tokens = self.tokens(&agent, found, attempt, code)?;
        // They are fetched each time, so a provider can change them when it likes.
        let keys_url = found.url("jwks_uri")?;
        let keys = answer(keys_url, agent.get(keys_url).call())?;
        let (nonce, now) = (attempt.nonce(), pinch_link::unix_time());
        let expected =
            Expected { issuer: &self.issuer, client: &self.client_id, nonce: &nonce, now };
        let token = tokens.str("id_token").ok_or("the provider has given no ID token")?;
        let mut claims = id_token::verify(token, &keys, &expected)?;
        // Some providers give all but the subject only here.
        let is_whole = claims.contains(&self.username_claim) && self.groups(&claims).is_some();
        if !is_whole && found.0.contains("userinfo_endpoint") {
            let (url, access) = (found.url("userinfo_endpoint")?, tokens.str("access_token"));
            let bearer = format!("Bearer {}", access.unwrap_or_default());
            let mut more = answer(url, agent.get(url).header(AUTHORIZATION, bearer).call())?;
            if more.get("sub") != claims.get("sub") {
                return Err("the provider's user info is of another subject".into());
            }
            more.extend(claims);
            claims = more;
        }
        self.person(&claims)
    }

    fn tokens(
        &self,
        agent: &ureq::Agent,
        found: &Discovered,
        attempt: &Attempt,
        code: &str,
    ) -> Result<Map, String> {
        let url = found.url("token_endpoint")?;
        let mut request = agent.post(url);
        let mut fields = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect_uri),
            ("code_verifier", &attempt.0),
        ];
        let methods = found.0.get("token_endpoint_auth_methods_supported").and_then(Value::as_list);
        let has_basic = methods.is_none_or(|it| it.contains(&"client_secret_basic".into()));
        match &self.client_secret {
            Some(secret) if has_basic => {
                let pair = format!("{}:{}", escaped(&self.client_id), escaped(secret));
                let basic = format!("Basic {}", Base64::encode_string(pair.as_bytes()));
                request = request.header(AUTHORIZATION, basic);
            }
            secret => {
                fields.push(("client_id", &self.client_id));
                fields.extend(secret.as_deref().map(|secret| ("client_secret", secret)));
            }
        }
        answer(url, request.send_form(fields))
    }

    /// The claim may lie inside another, as Keycloak's `realm_access.roles` does.
    fn groups<'a>(&self, claims: &'a Map) -> Option<&'a Value> {
        claims.get(&self.groups_claim).or(pinch_value::traverse(claims, &self.groups_claim, "."))
    }

    fn person(&self, claims: &Map) -> Result<Person, String> {
        let claim = &self.username_claim;
        let name = claims.str(claim).filter(|name| !name.is_empty());
        let name = name.ok_or(format!("the provider has not given the claim {claim}"))?;
        let is_true = |flag: &Value| *flag == true.into() || *flag == "true".into();
        if claim == "email" && !claims.get("email_verified").is_none_or(is_true) {
            return Err(format!("the provider has not verified the address {name}"));
        }
        let groups = self.groups(claims).map(|it| it.as_list().unwrap_or(std::slice::from_ref(it)));
        let groups = groups.unwrap_or_default().iter().filter_map(Value::as_str);
        Ok(Person { name: name.into(), groups: groups.map(Into::into).collect() })
    }
}

fn answer(
    url: &str,
    reply: Result<http::Response<ureq::Body>, ureq::Error>,
) -> Result<Map, String> {
    let failed = |error| format!("no answer from {url}: {error}");
    let (head, body) = reply.map_err(failed)?.into_parts();
    let text = body.into_with_config().limit(PROVIDER_BYTES).read_to_string().map_err(failed)?;
    match json::parse(&text).ok().and_then(Value::into_map) {
        Some(document) if head.status.is_success() => Ok(document),
        None if head.status.is_success() => Err(format!("the answer of {url} is not JSON")),
        document => {
            let said = document.as_ref().and_then(|it| it.str("error")).unwrap_or("no reason");
            Err(format!("{url} has answered {} ({said:.100})", head.status))
        }
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    fn provider(more: Map) -> Result<Provider, String> {
        let mut block = map! {
            "^issuer" => "https://id.example", "^client_id" => "pinch",
            "^redirect_uri" => "https://master.example/oidc/callback",
        };
        block.extend(more);
        Provider::new(&block)
    }

    #[test]
    fn a_mistake_in_the_settings_is_named() {
        let error = |more| provider(more).err().unwrap();
        assert!(error(map! { "^issuer" => "http://id.example" }).contains("https://"));
        assert!(error(map! { "^client_id" => "" }).contains("^client_id must be set"));
        assert!(error(map! { "^scope" => "email" }).contains("^scopes"));
    }

    #[test]
    fn an_address_counts_only_unless_it_is_said_to_be_unverified() {
        let provider = provider(map! { "^groups_claim" => "realm.roles" }).unwrap();
        let mut claims =
            map! { "email" => "ann@example.com", "realm" => map! { "roles" => vec!["ops"] } };
        assert_eq!(provider.person(&claims).unwrap().groups, ["ops"]);
        for unverified in [Value::from(false), "false".into(), Value::Null] {
            claims.insert("email_verified", unverified);
            assert!(provider.person(&claims).is_err());
        }
    }
}
