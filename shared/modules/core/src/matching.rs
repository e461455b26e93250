//! `match.*`: whether a target would select this device.

use std::sync::Arc;

use pinch_runtime::{Cx, Error, Rest, Result, functions};
use pinch_target::{Known, Target};
use pinch_value::{Map, Value};

functions! {
    /// Whether a glob matches this device's id, or `minion_id`.
    Instant "match.glob" fn glob(cx, tgt: Value, minion_id: Option<String> = None) -> bool {
        is_selected(cx, &tgt, "glob", ":", minion_id.as_deref())
    }

    /// Whether a list, or comma-separated text, has this device's id, or `minion_id`.
    Instant "match.list" fn list(cx, tgt: Value, minion_id: Option<String> = None) -> bool {
        is_selected(cx, &tgt, "list", ":", minion_id.as_deref())
    }

    /// Whether a regular expression matches the start of this device's id, or of `minion_id`.
    Volatile "match.pcre" fn pcre(cx, tgt: Value, minion_id: Option<String> = None) -> bool {
        is_selected(cx, &tgt, "pcre", ":", minion_id.as_deref())
    }

    /// Whether a grain matches a glob, as in `os:Deb*`.
    Instant "match.grain" fn grain(cx, tgt: Value, delimiter: String = ":".into()) -> bool {
        is_selected(cx, &tgt, "grain", &delimiter, None)
    }

    /// Whether a grain matches a regular expression.
    Volatile "match.grain_pcre" fn grain_pcre(cx, tgt: Value, delimiter: String = ":".into()) -> bool {
        is_selected(cx, &tgt, "grain_pcre", &delimiter, None)
    }

    /// Whether a pillar value matches a glob.
    Volatile "match.pillar" fn pillar(cx, tgt: Value, delimiter: String = ":".into()) -> bool {
        is_selected(cx, &tgt, "pillar", &delimiter, None)
    }

    /// Whether a pillar value matches a regular expression.
    Volatile "match.pillar_pcre" fn pillar_pcre(cx, tgt: Value, delimiter: String = ":".into()) -> bool {
        is_selected(cx, &tgt, "pillar_pcre", &delimiter, None)
    }

    /// Whether one of this device's labels matches a glob, as in `site:lobby`.
    Volatile "match.label" fn label(cx, tgt: Value) -> bool {
        is_selected(cx, &tgt, "label", ":", None)
    }

    /// Whether this device has an address, or one in a subnet.
    Instant "match.ipcidr" fn ipcidr(cx, tgt: Value) -> bool {
        is_selected(cx, &tgt, "ipcidr", ":", None)
    }

    /// Whether a compound target matches this device, taking its id to be `minion_id` if given.
    Volatile "match.compound" fn compound(cx, tgt: Value, minion_id: Option<String> = None) -> bool {
        is_selected(cx, &tgt, "compound", ":", minion_id.as_deref())
    }

    /// Returns the entry of `lookup` whose key is the first target to match, with `merge` laid over
    /// it, or else the entry named by `default`.
    Volatile "match.filter_by" fn filter_by(
        cx,
        lookup: Map,
        tgt_type: String = "compound".into(),
        minion_id: Option<String> = None,
        merge: Map = Map::new(),
        merge_lists: bool = false,
        default: Value = "default".into(),
    ) -> Value {
        for (target, entry) in &lookup {
            if !is_selected(cx, target, &tgt_type, ":", minion_id.as_deref())? {
                continue;
            }
            return match entry.clone() {
                entry if merge.is_empty() => Ok(entry),
                Value::Null => Ok(merge.into()),
                Value::Map(mut entry) => {
                    pinch_value::merge(&mut entry, merge, merge_lists);
                    Ok(entry.into())
                }
                other => Err(Error::invalid(format!("cannot merge into {}", other.kind()))),
            };
        }
        Ok(lookup.get_key(&default).into())
    }

    /// Takes pairs of a target and a value, and then a default. Returns the value of the first target
    /// that matches or is True. Templates know it as `ifelse`.
    #[lacks = "merge merge_lists"]
    Volatile "match.ifelse" fn ifelse(
        cx, args: Rest, tgt_type: String = "compound".into(), minion_id: Option<String> = None,
    ) -> Value {
        let (pairs, [default]) = args.0.as_chunks::<2>() else {
            return Err(Error::invalid("ifelse takes an odd number of arguments"));
        };
        for [target, value] in pairs {
            if target.as_bool().map_or_else(|| is_selected(cx, target, &tgt_type, ":", minion_id.as_deref()), Ok)? {
                return Ok(value.clone());
            }
        }
        Ok(default.clone())
    }

    /// Lists the keys of `lookup` that have a matching target in their list; `None` if none has.
    Volatile "match.search_by" fn search_by(
        cx,
        lookup: Map,
        tgt_type: String = "compound".into(),
        minion_id: Option<String> = None,
    ) -> Option<Vec<Value>> {
        let mut found = Vec::new();
        for (key, targets) in &lookup {
            for target in targets.as_list().unwrap_or(std::slice::from_ref(targets)) {
                if is_selected(cx, target, &tgt_type, ":", minion_id.as_deref())? {
                    found.push(key.clone());
                    break;
                }
            }
        }
        Ok(Some(found).filter(|found| !found.is_empty()))
    }
}

pub(crate) fn is_selected(
    cx: &Cx,
    target: &Value,
    kind: &str,
    delimiter: &str,
    id: Option<&str>,
) -> Result<bool> {
    let nodegroups = cx.config().nodegroups();
    let target = Target::parse(target, kind, nodegroups, delimiter).map_err(Error::invalid)?;
    let reads_pillar = target.needs_pillar() || target.needs_labels();
    let pillar = if reads_pillar { cx.pillar()? } else { Arc::default() };
    let device = Known { id: id.unwrap_or(cx.id()), grains: &cx.grains(), pillar: &pillar };
    target.matches(&device).map_err(Error::failed)
}
