//! What `environ.setenv` has set for the processes that the daemon starts from now on.

use std::cell::RefCell;
use std::process::Command;

use pinch_value::{Map, Value};

use crate::limits::ENVIRONMENT_BYTES;

/// Null removes a variable.
#[derive(Default)]
pub struct Environment(RefCell<Map>);

impl Environment {
    pub fn update(&self, changes: Option<&Map>) -> Result<(), String> {
        let mut variables = self.0.borrow().clone();
        variables.extend(changes.into_iter().flatten());
        // No worker could be started with such variables, so none could take them back.
        let text: String =
            variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        if text.len() > ENVIRONMENT_BYTES || text.contains('\0') {
            return Err(format!(
                "the agent's own variables must fit {ENVIRONMENT_BYTES} bytes, and hold no zero byte"
            ));
        }
        self.0.replace(variables);
        Ok(())
    }

    pub fn apply(&self, command: &mut Command) {
        for (name, value) in &*self.0.borrow() {
            match value {
                Value::Null => command.env_remove(name.to_string()),
                value => command.env(name.to_string(), value.to_string()),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::map;

    use super::*;

    #[test]
    fn variables_that_would_stop_every_worker_are_refused() {
        let environment = Environment::default();
        let set = |text: String| environment.update(Some(&map! { "A" => text }));
        assert!(set("x".repeat(ENVIRONMENT_BYTES - 2)).is_ok());
        assert!(set("x".repeat(ENVIRONMENT_BYTES - 1)).is_err());
        assert!(set("\0".into()).is_err());
    }
}
