//! Salt's lowstate: one mapping that names a client, a function and its arguments.

use std::time::Duration;

use pinch_client::request::JobRequest;
use pinch_http::formats::Encoding;
use pinch_http::{Problem, Result};
use pinch_runtime::{Args, FromArg};
use pinch_value::{Map, Value};
use pinch_yaml::{parse_arg, split_keyword};

use super::call::{Posted, within_growth};
use crate::events::weight;
use crate::limits::LOWSTATES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Client {
    Local,
    LocalAsync,
    LocalBatch,
    LocalSubset,
    Runner,
    RunnerAsync,
    Wheel,
    WheelAsync,
}

impl Client {
    pub const ALL: [(Self, &str); 8] = [
        (Self::Local, "local"),
        (Self::LocalAsync, "local_async"),
        (Self::LocalBatch, "local_batch"),
        (Self::LocalSubset, "local_subset"),
        (Self::Runner, "runner"),
        (Self::RunnerAsync, "runner_async"),
        (Self::Wheel, "wheel"),
        (Self::WheelAsync, "wheel_async"),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|(_, known)| *known == name).map(|(client, _)| client)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn is_local(self) -> bool {
        self.name().starts_with("local")
    }
}

/// Keys that say who is asking. They are taken out first, so none can become an argument.
const CREDENTIALS: [&str; 6] = ["username", "password", "eauth", "token", "token_expire", "user"];

#[derive(Debug)]
pub(super) struct Lowstate {
    pub credentials: Map,
    pub args: Args,
    /// All its other keys.
    pub keys: Map,
}

/// A body's lowstates. `client`, if given, is that of them all.
pub(super) fn read(body: Value, posted: &Posted, client: Option<Client>) -> Result<Vec<Lowstate>> {
    let items = match body {
        Value::List(items) if items.len() > LOWSTATES => {
            return Err(Problem::bad_request(format!("a request may have {LOWSTATES} lowstates")));
        }
        Value::List(items) => items,
        one => vec![one],
    };
    // Counted as they are read, since each argument may be YAML with aliases.
    let mut all = 0;
    let mut typed = |word: &str| {
        let value = parse_arg(word);
        all += weight(&value);
        within_growth(all, &posted.text).map(|()| value)
    };
    let read = |item: Value| {
        let shape = "the body must be a lowstate, which is a mapping, or a list of them";
        let mut keys = item.into_map().ok_or(Problem::bad_request(shape))?;
        keys.extend(client.map(|client| ("client", client.name())));
        Lowstate::new(keys, posted.encoding == Encoding::Form, &mut typed)
    };
    items.into_iter().map(read).collect()
}

impl Lowstate {
    pub fn of(client: Client, function: &str, mut keys: Map) -> Self {
        keys.extend([("client", client.name()), ("fun", function)]);
        Self { credentials: Map::new(), args: Args::default(), keys }
    }

    fn new(
        mut keys: Map,
        is_form: bool,
        typed: &mut dyn FnMut(&str) -> Result<Value>,
    ) -> Result<Self> {
        let credentials = CREDENTIALS.into_iter().filter_map(|key| Some((key, keys.remove(key)?)));
        let credentials = credentials.collect();
        let listed = match keys.remove("arg") {
            Some(Value::List(items)) => items,
            Some(Value::Str(blank)) if is_form && blank.is_empty() => Vec::new(),
            one => one.into_iter().filter(|it| !it.is_null()).collect(),
        };
        let is_yaml = is_form || !keys.str("client").is_some_and(|it| it.starts_with("local"));
        let Args { positional, named: marked } = Args::from_list(listed);
        let mut args = Args::default();
        for item in positional {
            match item.as_str().map(|word| (word, split_keyword(word))) {
                Some((_, Some((name, value)))) => drop(args.named.insert(name, typed(value)?)),
                Some((word, None)) if is_yaml => args.positional.push(typed(word)?),
                _ => args.positional.push(item),
            }
        }
        args.named.extend(marked);
        let kwarg = match keys.remove("kwarg").unwrap_or_default() {
            Value::Str(text) if is_form => typed(&text)?,
            other => other,
        };
        match kwarg {
            Value::Map(named) => args.named.extend(named),
            other if other.truthy() => {
                return Err(Problem::bad_request(format!("kwarg cannot be {}", other.kind())));
            }
            _ => {}
        }
        // Whatever the spelling, the gate and the function must see the same named arguments.
        args.named.remove("__kwarg__");
        Ok(Self { credentials, args: Args::from_list(args.into_list()), keys })
    }

    pub fn take_client(&mut self) -> Result<Client> {
        let name = self.keys.remove("client").unwrap_or_default().to_string();
        Client::named(&name)
            .ok_or_else(|| Problem::bad_request(format!("Invalid client specified: '{name:.80}'")))
    }

    pub fn take_function(&mut self) -> Result<String> {
        match self.keys.remove("fun") {
            Some(Value::Str(name)) if !name.is_empty() => Ok(name),
            Some(Value::List(_)) => {
                Err(Problem::bad_request("fun cannot be a list; send a lowstate for each function"))
            }
            _ => Err(Problem::bad_request("fun must be the name of a function")),
        }
    }

    pub fn take_flag(&mut self, key: &str) -> bool {
        self.keys.remove(key).is_some_and(|it| bool::from_arg(it.clone()).unwrap_or(it.truthy()))
    }

    pub fn take_time(&mut self, key: &str) -> Result<Option<Duration>> {
        seconds(key, self.keys.remove(key))
    }

    /// Keys that mean nothing to a job are dropped, as Salt drops them.
    pub fn into_job(mut self, client: Client) -> Result<JobRequest> {
        let function = self.take_function()?;
        let Self { args, mut keys, .. } = self;
        let mut job = Map::new();
        job.insert(
            "tgt",
            keys.remove("tgt")
                .filter(|it| !it.is_null())
                .ok_or(Problem::bad_request("tgt is missing"))?,
        );
        // Clients send what their users have left blank. `queue: true` is meant for a state function.
        keys.retain(|key, value| {
            value.truthy()
                && *value != "0".into()
                && !(*key == "queue".into() && *value == true.into())
        });
        let executors = keys.remove("module_executors").unwrap_or("direct_call".into());
        if ![vec!["direct_call"].into(), "direct_call".into()].contains(&executors) {
            return Err(Problem::bad_request("pinch has no module_executors but direct_call"));
        }
        job.extend(keys.remove("expr_form").map(|kind| ("tgt_type", kind)));
        let subset = keys.remove("subset").or(keys.remove("sub")).unwrap_or(3.into());
        job.extend((client == Client::LocalSubset).then_some(("subset", subset)));
        job.extend((client == Client::LocalBatch).then_some(("batch", "10%")));
        job.extend(JobRequest::settings().filter_map(|key| Some((key, keys.remove(key)?))));
        if !job.contains("batch") {
            job.remove("batch_wait");
        }
        job.insert("fun", function);
        job.insert("arg", args.into_list());
        JobRequest::from_map(job).map_err(Problem::bad_request)
    }

    /// For a runner or the wheel, every key that is left is a named argument.
    pub fn into_args(self) -> Args {
        let Self { mut args, mut keys, .. } = self;
        keys.remove("print_event");
        for (key, value) in keys.into_iter().filter(|(_, value)| !value.is_null()) {
            if args.named.get_key(&key).is_none() {
                args.named.insert(key, value);
            }
        }
        args
    }
}

pub(super) fn seconds(key: &str, value: Option<Value>) -> Result<Option<Duration>> {
    let read = |value: Value| {
        let number = f64::from_arg(value).and_then(|it| Duration::try_from_secs_f64(it).ok());
        let number = number.filter(|time| *time <= pinch_client::limits::LONGEST_WAIT);
        number.ok_or_else(|| Problem::bad_request(format!("{key} must be seconds, up to a year")))
    };
    value.filter(Value::truthy).map(read).transpose()
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    fn one(encoding: Encoding, text: &str) -> Result<Lowstate> {
        let posted = Posted { text: text.into(), encoding };
        read(encoding.decode(text)?, &posted, None).map(|mut all| all.remove(0))
    }

    #[test]
    fn what_jenkins_leaves_blank_is_not_an_option() {
        let text =
            "client=local&expr_form=grain&tgt=os:x&fun=a.b&arg=&kwarg=&batch_wait=0&timeout=&sub=1";
        let job = one(Encoding::Form, text).unwrap().into_job(Client::Local).unwrap();
        assert_eq!(
            job.into_map(),
            map! { "tgt" => "os:x", "tgt_type" => "grain", "fun" => "a.b", "arg" => Vec::<Value>::new() }
        );
    }

    #[test]
    fn credentials_are_never_arguments() {
        let text =
            r#"{"client": "runner", "password": "p", "token": "t", "username": "u", "x": 1}"#;
        let mut low = one(Encoding::Json, text).unwrap();
        low.take_client().unwrap();
        assert_eq!(low.into_args().named, map! { "x" => 1 });
    }

    #[test]
    fn aliases_in_an_argument_are_bounded() {
        let mut word = "n=[&a0 [x, x, x, x, x, x, x, x]".to_owned();
        for level in 1..5 {
            word += &format!(", &a{level} [{}]", format!("*a{}, ", level - 1).repeat(8));
        }
        let text = format!(r#"{{"client": "local", "arg": ["{word}]"]}}"#);
        assert_eq!(one(Encoding::Json, &text).unwrap_err().status, 413);
    }

    #[test]
    fn any_mix_of_keys_is_a_job_or_a_refusal() {
        let values: [Value; 9] = [
            Value::Null,
            true.into(),
            (-1).into(),
            1e300.into(),
            "".into(),
            "a=[".into(),
            "5%".into(),
            vec!["a=1", "b"].into(),
            map! { "__kwarg__" => true, 1 => 2 }.into(),
        ];
        let (mut random, mut jobs) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let mut keys = map! { "client" => "local", "tgt" => "*", "fun" => "a.b" };
            for key in JobRequest::settings().chain(["arg", "kwarg", "sub", "expr_form"]) {
                keys.extend(
                    (random.u8(..8) == 0).then(|| (key, &values[random.usize(..values.len())])),
                );
            }
            let low = Lowstate::new(keys, random.bool(), &mut |word| Ok(parse_arg(word)));
            match low.and_then(|low| low.into_job(Client::ALL[random.usize(..4)].0)) {
                Ok(_) => jobs += 1,
                Err(problem) => assert_eq!(problem.status, 400),
            }
        }
        assert!(jobs > 200, "{jobs}");
    }
}
