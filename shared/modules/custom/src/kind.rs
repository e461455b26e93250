//! The kinds of module, each with its folder in the file roots.

use pinch_runtime::Callable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Modules,
    States,
    Grains,
    Beacons,
    Runners,
    Proxy,
    /// Sources of `ext_pillar`, on the master.
    Pillar,
    Returners,
    /// Python that other modules import.
    Utils,
    /// Renderers, which only the bridge runs.
    Renderers,
}

impl Kind {
    /// All but those that stay on the master.
    pub const ON_AGENT: [Self; 7] = [
        Self::Beacons,
        Self::Modules,
        Self::States,
        Self::Grains,
        Self::Utils,
        Self::Proxy,
        Self::Renderers,
    ];

    /// With a slash at its end.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Modules => "_modules/",
            Self::States => "_states/",
            Self::Grains => "_grains/",
            Self::Beacons => "_beacons/",
            Self::Runners => "_runners/",
            Self::Proxy => "_proxy/",
            Self::Pillar => "_pillar/",
            Self::Returners => "_returners/",
            Self::Utils => "_utils/",
            Self::Renderers => "_renderers/",
        }
    }

    /// As the protocol has it.
    pub fn name(self) -> &'static str {
        self.folder().trim_matches(['_', '/'])
    }
}

impl From<Callable> for Kind {
    fn from(callable: Callable) -> Self {
        match callable {
            Callable::Function => Self::Modules,
            Callable::State => Self::States,
        }
    }
}
