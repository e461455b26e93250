//! Calls that are not in the job cache, and have only their events.

use pinch_proto::Jid;
use pinch_proto::limits::EVENT_BYTES;
use pinch_runtime::Args;
use pinch_value::{Map, Value, map};

use super::{Call, is_secret};
use crate::events::{hide_pillar, weight};
use crate::operations::principal::ACCOUNT;
use crate::operations::{Answer, Tree};

const TRIMMED: &str = "VALUE_TRIMMED";

impl Call {
    pub(super) async fn run_announced(
        &self,
        jid: Jid,
        args: Args,
        family: &str,
    ) -> Result<Answer, String> {
        let is_secret = is_secret(&self.function);
        let client = if family == "run" { "runner" } else { family };
        let mut data = map! {
            "fun" => format!("{client}.{}", self.function),
            "jid" => jid.to_string(),
            "user" => &*self.principal.user,
            "fun_args" => if is_secret { Vec::new() } else { args.clone().into_list() },
        };
        data.extend(self.principal.account.as_ref().map(|account| (ACCOUNT, account.full_name())));
        self.fire(&format!("salt/{family}/{jid}/new"), data.clone());
        let answer = self.run(args, None).await;
        let value = match &answer {
            // One that no event could hold is not copied and packed only to find that out.
            Ok(Answer { tree: Tree::Value(value), .. })
                if !is_secret && weight(value) <= EVENT_BYTES =>
            {
                value.clone()
            }
            Ok(Answer { tree: Tree::Job(jid), .. }) => jid.to_string().into(),
            Ok(_) => TRIMMED.into(),
            Err(reason) => reason.into(),
        };
        data.insert("return", value);
        data.insert("success", answer.as_ref().is_ok_and(|answer| answer.retcode == 0));
        self.fire(&format!("salt/{family}/{jid}/ret"), data);
        answer
    }

    /// Nothing waits for these events, so a runner that only reads costs no sync of its own.
    fn fire(&self, tag: &str, mut data: Map) {
        hide_pillar(&mut data);
        let trim = |(key, value): (&Value, &Value)| match key.as_str() {
            Some("fun_args" | "return") => (key.clone(), TRIMMED.into()),
            _ => (key.clone(), value.clone()),
        };
        let trimmed: Map = data.iter().map(trim).collect();
        let fire = |data| self.operations.events.fire_later(tag, data, self.principal.cause());
        let _ = fire(data).or_else(|_| fire(trimmed));
    }
}
