//! The kernel's command line in `cmdline.txt`, of which the firmware reads the first line only.

/// Parameters that are given once for each device or item.
const REPEATED_KEYS: [&str; 6] =
    ["cgroup_disable", "cgroup_enable", "console", "memmap", "modprobe.blacklist", "video"];

/// Parameters whose value is one word, and parameters that have no value.
const ONE_WORD_KEYS: [&str; 6] = ["root", "rootfstype", "rootflags", "init", "console", "ip"];
const SWITCHES: [&str; 6] = ["quiet", "splash", "rootwait", "ro", "rw", "debug"];

/// The words of a line, as the kernel splits it.
pub fn words(line: &str) -> Vec<String> {
    let mut quoted = false;
    let ends_word = |c: char| {
        quoted ^= c == '"';
        c.is_ascii_whitespace() && !quoted
    };
    line.split(ends_word).filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// Whether a value has further parameters in it, which quoting it would take from the kernel.
pub fn swallows_parameters(key: &str, value: &str) -> bool {
    let is_parameter = |word: &String| {
        ONE_WORD_KEYS.contains(&key) || word.contains('=') || SWITCHES.contains(&&**word)
    };
    words(value).iter().skip(1).any(is_parameter)
}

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
        let mut words = words(line);
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        Self { for_init: words.split_off(end), words, rest }
    }

    pub fn render(&self) -> String {
        format!("{}\n{}", [&self.words[..], &self.for_init[..]].concat().join(" "), self.rest)
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// Whether the kernel is told where its root file system is.
    pub fn has_root(&self) -> bool {
        self.words.iter().any(|word| matches!(split(word), ("root", Some(it)) if !it.is_empty()))
    }

    /// Whether a quote is left open, so that a parameter added at the end would be inside it.
    pub fn has_open_quote(&self) -> bool {
        self.words.last().is_some_and(|word| word.matches('"').count() % 2 == 1)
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
