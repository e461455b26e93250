//! Turns the arguments of Salt's `iptables` states into the words of a rule.

use pinch_runtime::Result;
use pinch_runtime::process::split_words;
use pinch_system::check;
use pinch_value::{Map, Value};

/// Values that are one word, whatever spaces they have.
const TEXTS: [&str; 4] = ["comment", "log-prefix", "nflog-prefix", "ulog-prefix"];

struct Builder {
    left: Map,
    words: Vec<String>,
}

/// The words come in Salt's order, since iptables tells rules apart by the order of their matches.
pub fn build(arguments: Map) -> Result<Vec<String>> {
    let mut rule = Builder { left: arguments, words: Vec::new() };
    rule.take("if", "-i", None)?;
    rule.take("of", "-o", None)?;
    if rule.left.str("match") != Some("policy") {
        rule.take("proto", "-p", None)?;
    }
    rule.take("protocol", "-p", None)?;
    for module in rule
        .left
        .remove("match")
        .iter()
        .map(spelled)
        .flat_map(|it| pinch_system::machine::items(&it))
    {
        rule.put("match", "-m", &module)?;
        if matches!(&*module, "pknock" | "quota2" | "recent") {
            rule.take("name_", "--name", None)?;
        }
    }
    let sets = rule.left.remove("match-set");
    for set in sets.iter().flat_map(|it| it.as_list().unwrap_or(std::slice::from_ref(it))) {
        rule.words.extend(["-m".into(), "set".into()]);
        rule.put("match-set", "--match-set", &spelled(set))?;
    }
    rule.take("connstate", "--state", Some("state"))?;
    rule.take("dport", "--dport", None)?;
    rule.take("sport", "--sport", None)?;
    rule.take("dports", "--dports", Some("multiport"))?;
    rule.take("sports", "--sports", Some("multiport"))?;
    rule.take("comment", "--comment", Some("comment"))?;
    if rule.left.get("set").is_some_and(|it| !spelled(it).is_empty()) {
        rule.take("set", "--match-set", None)?;
    }
    // A target's options must follow it, and those of a match may.
    for key in ["target", "jump", "j"] {
        rule.take(key, "--jump", None)?;
    }
    for (key, value) in std::mem::take(&mut rule.left) {
        let key = key.to_string();
        let dashes = if check::word("option", &key)?.len() == 1 { "-" } else { "--" };
        if value != false.into() {
            rule.put(&key, &format!("{dashes}{key}"), &spelled(&value))?;
        }
    }
    Ok(rule.words)
}

/// A list has commas between its items, and is negated if one of them is.
fn spelled(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(_) => String::new(),
        Value::List(items) => {
            let items: Vec<_> = items.iter().map(spelled).collect();
            let sign = if items.iter().any(|it| negated(it).is_some()) { "!" } else { "" };
            let bare: Vec<_> = items.iter().map(|it| negated(it).unwrap_or(it)).collect();
            format!("{sign}{}", bare.join(","))
        }
        other => other.to_string(),
    }
}

fn negated(value: &str) -> Option<&str> {
    value.strip_prefix('!').or(value.strip_prefix("not ")).map(str::trim_start)
}

impl Builder {
    /// Moves an argument into the rule, after the match that it needs.
    fn take(&mut self, key: &str, option: &str, module: Option<&str>) -> Result<()> {
        let Some(value) = self.left.remove(key) else { return Ok(()) };
        if let Some(module) =
            module.filter(|module| !self.words.windows(2).any(|it| it == ["-m", module]))
        {
            self.words.extend(["-m".into(), module.into()]);
        }
        self.put(key, option, &spelled(&value))
    }

    fn put(&mut self, key: &str, option: &str, value: &str) -> Result<()> {
        check::line(key, value)?;
        if TEXTS.contains(&key) {
            // Trees written for Salt's command line quote these once more.
            let bare = value.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
            self.words.extend([option.into(), bare.unwrap_or(value).into()]);
            return Ok(());
        }
        self.words.extend(negated(value).map(|_| "!".into()));
        self.words.push(option.into());
        self.words.extend(split_words(negated(value).unwrap_or(value))?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn matches_come_in_salts_order_and_text_stays_one_word() {
        let arguments = map! {
            "jump" => "LOG", "log-prefix" => "a $b ", "comment" => "not this; -j DROP",
            "dports" => vec!["!22", "80"], "connstate" => "NEW", "proto" => "tcp",
            "match" => "state", "source" => "not 10.0.0.0/8", "tcp-flags" => "SYN,RST SYN",
        };
        assert_eq!(
            build(arguments).unwrap().join("|"),
            "-p|tcp|-m|state|--state|NEW|-m|multiport|!|--dports|22,80|-m|comment|--comment|\
             not this; -j DROP|--jump|LOG|--log-prefix|a $b |!|--source|10.0.0.0/8|--tcp-flags|SYN,RST|SYN"
        );
    }
}
