//! The master and the agent, as readers of configuration.

/// Whose configuration is wanted. The operator's commands read the master's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    Agent,
}

impl Role {
    /// Salt's name for the role: that of its file, and the value of `__role`.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Agent => "minion",
        }
    }
}

/// Who reads a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roles {
    Both,
    Master,
    Agent,
}

impl Roles {
    pub fn include(self, role: Role) -> bool {
        matches!(
            (self, role),
            (Self::Both, _) | (Self::Master, Role::Master) | (Self::Agent, Role::Agent)
        )
    }
}
