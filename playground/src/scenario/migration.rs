//! Brings a file of an earlier version up to this one, with its meaning kept.
//!
//! | Version | What it changed |
//! |---|---|
//! | 2 | Added links, subscribers and runs of up to a minute. The default stall timeout became the core's |

use super::VERSION;
use super::json::Json;

/// What version 1 meant by a `stall_timeout_ms` that was left out.
const FIRST_STALL_TIMEOUT_MS: i64 = 1000;

/// `document` has been checked against the table of fields.
pub(super) fn migrate(document: &mut Json) {
    if let Some(version @ Json::Whole(1)) = field(document, "version", Json::Null) {
        *version = Json::Whole(VERSION.into());
        for run in ["a", "b"] {
            if let Some(settings) = field(document, run, Json::Object(Vec::new())) {
                field(settings, "stall_timeout_ms", Json::Whole(FIRST_STALL_TIMEOUT_MS));
            }
        }
    }
}

/// An object's field, which is added as `default` if it is missing.
fn field<'a>(object: &'a mut Json, key: &str, default: Json) -> Option<&'a mut Json> {
    let Json::Object(fields) = object else { return None };
    let place = fields.iter().position(|field| field.0 == key).unwrap_or_else(|| {
        fields.push((key.into(), default));
        fields.len() - 1
    });
    Some(&mut fields[place].1)
}
