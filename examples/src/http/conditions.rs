//! Conditional and range requests for a file (RFC 9110, 13 and 14).

use std::ops::Range;
use std::time::{Duration, SystemTime};

use http_range::{HttpRange, HttpRangeParseError};

const NAMES: [&str; 6] =
    ["if-match", "if-unmodified-since", "if-none-match", "if-modified-since", "if-range", "range"];

/// The values of [`NAMES`] that a request has.
#[derive(Clone, Default)]
pub struct Conditions(Option<Box<[Option<String>; 6]>>);

/// What tells one version of a file from another.
pub struct Version {
    pub tag: String,
    /// In whole seconds, as a header gives it.
    pub modified: SystemTime,
}

impl Version {
    pub fn new(length: u64, modified: SystemTime) -> Self {
        let since_1970 =
            |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        // A date must not lie in the future.
        let seconds = since_1970(modified.min(SystemTime::now())).as_secs();
        Self {
            tag: format!("\"{length:x}-{:016x}\"", since_1970(modified).as_nanos() as u64),
            modified: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
        }
    }
}

pub enum Answer {
    Whole,
    Part(Range<u64>),
    NotModified,
    PreconditionFailed,
    Unsatisfiable,
}

impl Conditions {
    /// Takes a header, if it is one of these. One that comes twice is a list.
    pub fn note(&mut self, name: &str, value: &[u8]) {
        if let Some(index) = NAMES.iter().position(|known| name.eq_ignore_ascii_case(known)) {
            let (place, value) =
                (&mut self.0.get_or_insert_default()[index], String::from_utf8_lossy(value));
            *place = Some(
                place.take().map_or_else(|| value.to_string(), |first| format!("{first},{value}")),
            );
        }
    }

    /// Only a GET can ask for a range.
    pub fn answer(&self, version: &Version, length: u64, is_get: bool) -> Answer {
        let Some([if_match, if_unmodified, if_none_match, if_modified, if_range, range]) =
            self.0.as_deref()
        else {
            return Answer::Whole;
        };
        let date = |value: &Option<String>| httpdate::parse_http_date(value.as_ref()?).ok();
        let is_listed = |list: &str, weak: &str| {
            list.split(',')
                .map(str::trim)
                .any(|tag| tag == "*" || tag.trim_start_matches(weak) == version.tag)
        };
        let has_changed = |since| version.modified > since;
        if if_match
            .as_ref()
            .map_or(date(if_unmodified).is_some_and(has_changed), |list| !is_listed(list, ""))
        {
            return Answer::PreconditionFailed;
        }
        let is_cached = date(if_modified).is_some_and(|since| !has_changed(since));
        if if_none_match.as_ref().map_or(is_cached, |list| is_listed(list, "W/")) {
            return Answer::NotModified;
        }
        let is_same = if_range.as_ref().is_none_or(|it| *it == version.tag)
            || date(if_range) == Some(version.modified);
        match range
            .as_ref()
            .filter(|_| is_get && is_same)
            .map(|range| HttpRange::parse(range, length))
        {
            Some(Ok(ranges)) => match ranges[..] {
                [HttpRange { start, length: length @ 1.. }] => Answer::Part(start..start + length),
                // A server may answer several ranges with the whole file.
                _ => Answer::Whole,
            },
            Some(Err(HttpRangeParseError::NoOverlap)) => Answer::Unsatisfiable,
            Some(Err(HttpRangeParseError::InvalidRange)) | None => Answer::Whole,
        }
    }
}
