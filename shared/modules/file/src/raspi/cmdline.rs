//! The kernel's command line in `cmdline.txt`, of which the firmware reads the first line only.

/// Parameters that are given once for each device or item.
const REPEATED_KEYS: [&str; 6] =
    ["cgroup_disable", "cgroup_enable", "console", "memmap", "modprobe.blacklist", "video"];

pub struct Cmdline<'a> {
    words: Vec<String>,
    /// `--` and the words after it, which are for init.
    for_init: Vec<String>,
    /// Everything after the first line.
    rest: &'a str,
}

fn split(word: &str) -> (&str, Option<&str>) {
    word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value.trim_matches('"'))))
}

/// The device that a value is about: `serial0` in `console=serial0,115200`.
fn subject<'a>(key: &str, value: Option<&'a str>) -> Option<&'a str> {
    if matches!(key, "console" | "video") { value?.split([',', ':']).next() } else { value }
}

impl<'a> Cmdline<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
        let mut quoted = false;
        let ends_word = |c: char| {
            quoted ^= c == '"';
            c.is_ascii_whitespace() && !quoted
        };
        let mut words: Vec<String> =
            line.split(ends_word).filter(|word| !word.is_empty()).map(Into::into).collect();
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        Self { for_init: words.split_off(end), words, rest }
    }

    pub fn render(&self) -> String {
        format!("{}\n{}", [&self.words[..], &self.for_init[..]].concat().join(" "), self.rest)
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// Sets a parameter, and says whether that changed anything. Other values of a repeated one go
    /// only if they are for the same device, or if this one is `exclusive`.
    pub fn set(&mut self, key: &str, value: Option<&str>, exclusive: bool) -> bool {
        let value = value.map(|value| value.trim_matches('"'));
        let competes = |word: &String| {
            let (name, other) = split(word);
            let shares = !exclusive && REPEATED_KEYS.contains(&key);
            name == key && (!shares || subject(key, other) == subject(key, value))
        };
        let first = self.words.iter().position(competes);
        let mut rivals = self.words.iter().filter(|word| competes(word));
        if first.is_some() && rivals.all(|word| split(word).1 == value) {
            return false;
        }
        self.words.retain(|word| !competes(word));
        let word = match value {
            None => key.into(),
            Some(value) if value.contains([' ', '\t']) => format!("{key}=\"{value}\""),
            Some(value) => format!("{key}={value}"),
        };
        self.words.insert(first.unwrap_or(self.words.len()), word);
        true
    }

    /// Removes a parameter: every value of it, or those that are `value` or are for that device.
    pub fn remove(&mut self, key: &str, value: Option<&str>) -> bool {
        let (count, value) = (self.words.len(), value.map(|value| value.trim_matches('"')));
        self.words.retain(|word| {
            let (name, other) = split(word);
            name != key || value.is_some() && value != other && value != subject(key, other)
        });
        self.words.len() < count
    }
}
