//! Turns the arguments of Salt's `nftables` states into a rule, and finds it among those listed.

use pinch_runtime::files::Digest;
use pinch_runtime::{Error, Result};
use pinch_system::{check, machine};
use pinch_value::{Map, Value};

/// In Salt's order: the names of an argument, and its words, in which `@` is its value.
const PARTS: [(&str, &str); 20] = [
    ("if", "iifname @"),
    ("of", "oifname @"),
    ("connstate", "ct state { @ }"),
    ("icmp-type", "icmp type { @ }"),
    ("icmpv6-type", "icmpv6 type { @ }"),
    ("pkttype", "meta pkttype { @ }"),
    ("counter", "counter"),
    ("saddr source", "IP saddr { @ }"),
    ("daddr destination", "IP daddr { @ }"),
    ("dport", "PROTO dport { @ }"),
    ("sport", "PROTO sport { @ }"),
    ("dports", "PROTO dport { @ }"),
    ("sports", "PROTO sport { @ }"),
    ("proto protocol", "meta l4proto @"),
    ("jump j target", "@"),
    ("redirect-to to-port", "redirect to @"),
    ("to-ports", "to :@"),
    ("to-source", "to @"),
    ("to-destination", "to @"),
    ("reject-with", "with @"),
];

pub struct Rule {
    pub text: String,
}

impl Rule {
    /// Takes out of `arguments` those that it knows.
    pub fn build(arguments: &mut Map) -> Result<Self> {
        let protocol = arguments.get("proto").or(arguments.get("protocol")).map(Value::to_string);
        let mut text = String::new();
        for (names, words) in PARTS {
            let given = names.split(' ').filter_map(|name| arguments.remove(name)).last();
            let Some(given) = given.filter(|it| *it != false.into()) else { continue };
            let items = given.as_list().unwrap_or(std::slice::from_ref(&given));
            let mut value = items.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
            // nft reads its arguments as one script.
            if check::line(names, &value)?.contains([';', '#', '\\']) {
                return Err(Error::invalid(format!(
                    "{names}: a value must not hold ';', '#' or a backslash"
                )));
            }
            let implies_protocol = text.contains("port {") || text.contains(" type {");
            match words {
                "meta l4proto @" if implies_protocol => continue,
                "@" if is_verdict(&value) => value = value.to_lowercase(),
                "ct state { @ }" => value = value.to_lowercase(),
                "with @" if !text.ends_with("reject ") => text += "reject ",
                _ if words.starts_with("PROTO") => value = value.replace(':', "-"),
                _ if words.starts_with("IP") => value = value.trim_matches(['{', '}', ' ']).into(),
                // Salt's trees write the `to` in the jump.
                _ if words.starts_with("to") && text.ends_with(" to ") => {
                    text.truncate(text.len() - 3)
                }
                _ => {}
            }
            let words = words.replace("IP", if value.contains(':') { "ip6" } else { "ip" });
            let words = match &protocol {
                None if words.contains("PROTO") => {
                    return Err(Error::invalid("a port needs 'proto'"));
                }
                _ => words.replace(
                    "PROTO",
                    check::word_without("proto", protocol.as_deref().unwrap_or("tcp"), ";#")?,
                ),
            };
            text += &words.replace('@', &value);
            text.push(' ');
        }
        Ok(Self { text: text.trim_end().into() })
    }

    /// nft lists a rule in its own words, so each that is added carries a mark of ours.
    pub fn mark(&self) -> String {
        format!("comment \"pinch {}\"", &Digest::of(self.text.as_bytes()).to_string()[..12])
    }

    /// Whether a line of `nft list` is this rule, marked or as Salt added it.
    pub fn is(&self, listed: &str) -> bool {
        listed.contains(&self.mark()) || plain(listed) == plain(&self.text)
    }
}

fn is_verdict(word: &str) -> bool {
    let verdicts = "accept drop reject return log masquerade snat dnat redirect";
    verdicts.split(' ').any(|it| it.eq_ignore_ascii_case(word))
}

/// A rule's words without what nft adds, drops or reorders in listing it.
fn plain(rule: &str) -> Vec<String> {
    let rule = rule
        .split(" # handle")
        .next()
        .unwrap_or(rule)
        .replace(", ", ",")
        .replace(['{', '}', '"'], "");
    let words = rule.split_whitespace().filter(|it| *it != "meta");
    words.map(|word| machine::sorted(machine::items(word)).join(",")).collect()
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn a_protocol_without_a_port_is_not_dropped() {
        let rule = Rule::build(&mut map! { "proto" => "udp", "jump" => "ACCEPT" }).unwrap();
        assert_eq!(rule.text, "meta l4proto udp accept");
    }

    #[test]
    fn a_value_cannot_add_a_command() {
        for key in ["jump", "proto", "source", "if"] {
            assert!(
                Rule::build(&mut map! { key => "a;flush", "dport" => 1, "protocol" => "tcp" })
                    .is_err()
            );
        }
    }
}
