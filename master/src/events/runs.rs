//! The events around a call of a runner: `salt/run/JID/new` and `salt/run/JID/ret`.

use std::rc::Rc;

use pinch_proto::Jid;
use pinch_proto::limits::EVENT_BYTES;
use pinch_runtime::Args;
use pinch_value::{Map, Value, map};

use super::{master_row, weight};
use crate::daemon::Master;
use crate::runners::{self, Answer, Tree};

/// Who calls a runner, and as what.
pub struct Run<'a> {
    /// `run` or `wheel`, for the tags.
    pub family: &'a str,
    pub jid: Jid,
    pub user: &'a str,
}

impl Run<'_> {
    pub async fn call(
        &self,
        master: &Rc<Master>,
        name: &str,
        args: Args,
    ) -> Result<Answer, String> {
        if pinch_orchestrate::is_orchestration(name) {
            // It is in the job cache, which gives it its events.
            return runners::call(master, name, args).await;
        }
        let client = if self.family == "run" { "runner" } else { self.family };
        let is_secret = runners::is_secret(name);
        let mut data = map! {
            "fun" => format!("{client}.{name}"),
            "jid" => self.jid.to_string(),
            "user" => self.user,
            "fun_args" => if is_secret { Vec::new() } else { args.clone().into_list() },
        };
        self.fire(master, "new", data.clone());
        let answer = runners::call(master, name, args).await;
        let value = match &answer {
            // One that no event could hold is not copied and packed only to find that out.
            Ok(Answer { tree: Tree::Value(value), .. })
                if !is_secret && weight(value) <= EVENT_BYTES =>
            {
                value.clone()
            }
            Ok(Answer { tree: Tree::Job(jid), .. }) => jid.to_string().into(),
            Ok(_) => "VALUE_TRIMMED".into(),
            Err(reason) => reason.into(),
        };
        data.insert("return", value);
        data.insert("success", answer.as_ref().is_ok_and(|answer| answer.retcode == 0));
        self.fire(master, "ret", data);
        answer
    }

    /// Nothing waits for these events, so a runner that only reads costs no sync of its own.
    fn fire(&self, master: &Master, stage: &str, data: Map) {
        let tag = format!("salt/{}/{}/{stage}", self.family, self.jid);
        let trim = |(key, value): (&Value, &Value)| match key.as_str() {
            Some("fun_args" | "return") => (key.clone(), "VALUE_TRIMMED".into()),
            _ => (key.clone(), value.clone()),
        };
        let trimmed: Map = data.iter().map(trim).collect();
        if let Ok(row) = master_row(&tag, data).or_else(|_| master_row(&tag, trimmed)) {
            let bytes = row.data.as_ref().map_or(0, Vec::len);
            master.store.write_lazily(bytes, Box::new(move |database| database.put_event(&row)));
        }
    }
}
