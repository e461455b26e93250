//! What is decided about a rollout when it is admitted, from the fleet and the tree as they are then.
//!
//! It is stored with the job, so that a restart decides nothing anew.

use pinch_client::request::{Count, Options};
use pinch_roots::Digest;
use pinch_value::{Map, Value, map};

use super::machine::{Site, Spec};

/// Its key in a stored request.
const KEY: &str = "plan";

/// The trees of a job that sees one version of files and pillar from its start to its end.
#[derive(Clone, Debug, PartialEq)]
pub enum Trees {
    /// Every target gets this release. If it `is_joined`, one on which the job succeeds stays on it.
    Release { name: String, tree: Digest, is_joined: bool },
    /// A target that is on no release gets one of the defaults, which are under their labels, or else
    /// the live tree. That is not frozen if no target needs it.
    Own { defaults: Vec<(String, Digest)>, live: Option<Digest> },
}

impl Trees {
    pub fn all(&self) -> Vec<Digest> {
        match self {
            Self::Release { tree, .. } => vec![*tree],
            Self::Own { defaults, live } => defaults.iter().map(|it| it.1).chain(*live).collect(),
        }
    }

    fn write(&self) -> Map {
        match self {
            Self::Release { name, tree, is_joined } => {
                map! { "release" => name, "tree" => *tree, "joined" => *is_joined }
            }
            Self::Own { defaults, live } => {
                map! { "defaults" => defaults.iter().cloned().collect::<Map>(), "live" => *live }
            }
        }
    }

    fn read(stored: &Map) -> Option<Self> {
        let tree = |key| Digest::from_value(stored.get(key)?);
        if let Some(name) = stored.str("release") {
            let is_joined = stored.get("joined")?.as_bool()?;
            return Some(Self::Release { name: name.into(), tree: tree("tree")?, is_joined });
        }
        let defaults = stored.get("defaults")?.as_map()?.iter();
        let defaults =
            defaults.map(|(label, tree)| Some((label.to_string(), Digest::from_value(tree)?)));
        Some(Self::Own { defaults: defaults.collect::<Option<_>>()?, live: tree("live") })
    }
}

/// Targets go by their places among the job's, which are in the order of their ids.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// Those that `canary_target` has matched.
    pub canaries: Vec<u32>,
    pub sites: Vec<(String, Vec<u32>)>,
    pub trees: Option<Trees>,
}

impl Plan {
    /// Completes the spec of a job that has these options.
    pub fn apply(self, spec: &mut Spec, options: &Options) {
        if !self.canaries.is_empty() {
            let named = self.canaries.len() as u32;
            spec.spares_absent_canaries = options.canary.is_none();
            spec.canary = if options.canary.is_some() { spec.canary.min(named) } else { named };
        }
        let per_site = options.per_site.unwrap_or(Count::Number(1));
        let site = |(name, members): (String, Vec<u32>)| Site {
            name,
            limit: per_site.of(members.len(), f64::floor),
            members,
        };
        spec.sites = self.sites.into_iter().map(site).collect();
        (spec.canaries, spec.trees) = (self.canaries, self.trees);
    }

    pub fn add_to(&self, request: &mut Map) {
        if *self != Self::default() {
            let plan = map! {
                "canaries" => self.canaries.clone(),
                "sites" => self.sites.iter().cloned().collect::<Map>(),
                "trees" => self.trees.as_ref().map(Trees::write),
            };
            request.insert(KEY, plan);
        }
    }

    /// From the stored request of a job that has this many targets.
    pub(super) fn of(request: &Map, targets: usize) -> Option<Self> {
        let Some(plan) = request.get(KEY) else { return Some(Self::default()) };
        let place =
            |it: &Value| u32::try_from(it.as_int()?).ok().filter(|it| (*it as usize) < targets);
        let places = |list: &Value| list.as_list()?.iter().map(place).collect::<Option<Vec<_>>>();
        let sites = plan.get("sites")?.as_map()?.iter();
        let sites = sites.map(|(name, members)| Some((name.to_string(), places(members)?)));
        let trees = match plan.get("trees")? {
            Value::Map(trees) => Some(Trees::read(trees)?),
            _ => None,
        };
        let canaries = places(plan.get("canaries")?)?;
        Some(Self { canaries, sites: sites.collect::<Option<_>>()?, trees })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_is_the_same_after_it_has_been_stored() {
        let (one, other) = (Digest::of(b"1"), Digest::of(b"2"));
        let defaults = vec![("site:b".into(), one), (String::new(), other)];
        for trees in [
            None,
            Some(Trees::Release { name: "7".into(), tree: one, is_joined: true }),
            Some(Trees::Own { defaults, live: None }),
            Some(Trees::Own { defaults: Vec::new(), live: Some(one) }),
        ] {
            let plan =
                Plan { canaries: vec![2], sites: vec![("site a".into(), vec![0, 1])], trees };
            let mut request = Map::new();
            plan.add_to(&mut request);
            assert_eq!(Plan::of(&request, 2), None, "it names a target that the job lacks");
            assert_eq!(Plan::of(&request, 3), Some(plan));
        }
    }
}
