//! `dig.*` and `dnsutil.*`: looking names up.

use std::net::{IpAddr, ToSocketAddrs};

use pinch_runtime::process::{Command, which};
use pinch_runtime::{Args, Cx, Error, Extra, Rest, Result, args, fail, functions};
use pinch_target::Subnet;
use pinch_value::Value;

use crate::limits::{DIG_TIME, SPF_LOOKUPS};

functions! {
    /// Lists a name's IPv4 addresses. Every `dig` function needs the `dig` program, and gives an
    /// empty list if no server answers.
    Volatile "dig.A" fn a(cx, host: String, nameserver: Option<String> = None) -> Vec<String> {
        Dig(cx, nameserver).addresses(&host, "A")
    }

    /// Lists a name's IPv6 addresses.
    Volatile "dig.AAAA" fn aaaa(cx, host: String, nameserver: Option<String> = None) -> Vec<String> {
        Dig(cx, nameserver).addresses(&host, "AAAA")
    }

    /// The name that another is an alias of.
    Volatile "dig.CNAME" fn cname(cx, host: String, nameserver: Option<String> = None) -> String {
        Ok(Dig(cx, nameserver).ask(&host, "CNAME")?.join("\n"))
    }

    /// Lists the names of an address.
    Volatile "dig.PTR" fn ptr(cx, host: String, nameserver: Option<String> = None) -> Vec<String> {
        Dig(cx, nameserver).ask(&host, "PTR")
    }

    /// Lists a name's text records, each in quotes.
    Volatile "dig.TXT" fn txt(cx, host: String, nameserver: Option<String> = None) -> Vec<String> {
        Dig(cx, nameserver).ask(&host, "TXT")
    }

    /// Lists the addresses of a domain's name servers or, without `resolve`, their names.
    Volatile "dig.NS" fn ns(cx, domain: String, resolve: bool = true, nameserver: Option<String> = None) -> Vec<String> {
        let (dig, mut found) = (Dig(cx, nameserver), Vec::new());
        for name in dig.ask(&domain, "NS")? {
            found.extend(if resolve { dig.addresses(&name, "A")? } else { vec![name] });
        }
        Ok(found)
    }

    /// Lists a domain's mail servers, each as its preference and its name or, with `resolve`, address.
    Volatile "dig.MX" fn mx(cx, domain: String, resolve: bool = false, nameserver: Option<String> = None) -> Vec<Value> {
        let (dig, mut found) = (Dig(cx, nameserver), Vec::new());
        for (preference, name) in dig.ask(&domain, "MX")?.iter().filter_map(|it| it.split_once(' ')) {
            let server = if resolve { dig.addresses(name, "A")?.into_iter().next() } else { Some(name.into()) };
            found.push(vec![Some(preference.into()), server].into());
        }
        Ok(found)
    }

    /// Lists the networks that may send a domain's mail, with those of the domains that it includes.
    Volatile "dig.SPF" fn spf(cx, domain: String, record: String = "SPF".into(), nameserver: Option<String> = None) -> Vec<String> {
        Dig(cx, nameserver).senders(&domain, &record, &mut 0)
    }

    /// Whether a text is an address, with or without a prefix length.
    Volatile "dig.check_ip" fn check_ip(_cx, addr: Value) -> bool {
        Ok(addr.as_str().is_some_and(is_address))
    }

    /// As `dig.A`. Without `dig` it asks the system's resolver, and for an unknown name returns the
    /// text "Unable to resolve NAME".
    Volatile "dnsutil.A" fn any_a(cx, host: String, nameserver: Option<String> = None) -> Value {
        resolve(Dig(cx, nameserver), &host, "A")
    }

    /// As `dnsutil.A`, for IPv6.
    Volatile "dnsutil.AAAA" fn any_aaaa(cx, host: String, nameserver: Option<String> = None) -> Value {
        resolve(Dig(cx, nameserver), &host, "AAAA")
    }

    /// Another name for `dig.NS`.
    Volatile "dnsutil.NS" fn any_ns(cx, args: Rest, kwargs: Extra) -> Value {
        cx.call("dig.NS", Args { positional: args.0, named: kwargs.0 })
    }

    /// Another name for `dig.MX`.
    Volatile "dnsutil.MX" fn any_mx(cx, args: Rest, kwargs: Extra) -> Value {
        cx.call("dig.MX", Args { positional: args.0, named: kwargs.0 })
    }

    /// Another name for `dig.SPF`.
    Volatile "dnsutil.SPF" fn any_spf(cx, args: Rest, kwargs: Extra) -> Value {
        cx.call("dig.SPF", Args { positional: args.0, named: kwargs.0 })
    }

    /// Another name for `dig.check_ip`.
    Volatile "dnsutil.check_ip" fn any_check_ip(_cx, ip_addr: Value) -> bool {
        Ok(ip_addr.as_str().is_some_and(is_address))
    }

    /// A zone's serial number, which is kept in a grain. `update` raises it, to today's first at least.
    Durable "dnsutil.serial" fn serial(cx, zone: String = String::new(), update: bool = false) -> Value {
        let key = if zone.is_empty() { "dnsserial".into() } else { format!("dnsserial_{zone}") };
        let today = pinch_os::clock::local_now().strftime("%Y%m%d01").to_string();
        let stored = cx.grains().get(&key).filter(|it| it.truthy()).cloned();
        if !update {
            return Ok(stored.unwrap_or(today.into()));
        }
        let last = stored.map_or(Ok(0), |it| it.to_string().parse::<u32>());
        let last = last.map_err(|_| Error::failed(format!("the grain {key} is not a serial number")))?;
        let next = last.saturating_add(1).max(today.parse().unwrap_or(0)).to_string();
        cx.call("grains.setval", args![key, &next]).map(|_| next.into())
    }
}

fn is_address(text: &str) -> bool {
    Subnet::parse(text).is_some_and(|subnet| subnet.prefix > 0)
}

fn resolve(dig: Dig<'_>, host: &str, kind: &str) -> Result<Value> {
    if dig.1.is_some() || which(dig.0, "dig").is_some() {
        return dig.addresses(host, kind).map(Value::from);
    }
    let all = (host, 0).to_socket_addrs().into_iter().flatten().map(|it| it.ip());
    let found: Value =
        all.filter(|ip| IpAddr::is_ipv4(ip) == (kind == "A")).map(|ip| ip.to_string()).collect();
    Ok(if found.truthy() { found } else { format!("Unable to resolve {host}").into() })
}

/// With the server to ask, if it is not the system's.
struct Dig<'a>(&'a Cx, Option<String>);

impl Dig<'_> {
    fn ask(&self, name: &str, kind: &str) -> Result<Vec<String>> {
        let mut command = Command::new(self.0, "dig");
        // After these flags a name cannot be taken for an option or a server.
        let question = if kind == "PTR" { &["-x", name][..] } else { &["-q", name, "-t", kind] };
        command.arg("+short").args(question).args(self.1.iter().map(|it| format!("@{it}")));
        let answer = command.timeout(DIG_TIME).output()?;
        if answer.code != 0 {
            log::warn!("dig exits with {}, so a {kind} lookup gives nothing", answer.code);
            return Ok(Vec::new());
        }
        Ok(answer.stdout.lines().filter(|line| !line.starts_with(';')).map(Into::into).collect())
    }

    /// The answer also names each alias on the way.
    fn addresses(&self, name: &str, kind: &str) -> Result<Vec<String>> {
        Ok(self.ask(name, kind)?.into_iter().filter(|line| is_address(line)).collect())
    }

    fn senders(&self, domain: &str, kind: &str, lookups: &mut usize) -> Result<Vec<String>> {
        *lookups += 1;
        if *lookups > SPF_LOOKUPS {
            fail!("the SPF record of {domain} is reached by more than {SPF_LOOKUPS} lookups");
        }
        let mut records = self.ask(domain, kind)?;
        if records.is_empty() && kind == "SPF" {
            records = self.ask(domain, "TXT")?;
        }
        // A long record comes as several quoted strings.
        let mut texts = records.iter().map(|it| it.replace("\" \"", "").replace('"', ""));
        let policy = texts.find(|text| text.starts_with("v=spf1 ")).unwrap_or_default();
        let mut networks = Vec::new();
        for term in policy.split(' ') {
            match term.trim_start_matches(['+', '~']).split_once([':', '=']) {
                Some(("include" | "redirect", other)) => {
                    networks.extend(self.senders(other, "SPF", lookups)?)
                }
                Some(("ip4" | "ip6", network)) if is_address(network) => {
                    networks.push(network.into())
                }
                _ => {}
            }
        }
        Ok(networks)
    }
}
