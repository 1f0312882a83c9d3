//! From bytes to a scenario that is within its limits, or to a message that names the field.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::json::{Json, shortened};
use super::migration::migrate;
use super::{
    Action, Backend, Distribution, Kind, Role, SECTIONS, Scenario, Section, Server, VERSION,
};
use crate::units::grouped;

/// The largest scenario file.
pub const MAX_FILE_BYTES: usize = 64 * 1024;
/// Fields that any JSON file might have.
const COMMON: [&str; 2] = ["version", "title"];
const MAX_TEXT_CHARACTERS: usize = 200;
const MAX_CLIENTS: u64 = 64;
const MAX_REQUESTS: u64 = 20_000;
const MAX_TIMER_RUNS: u64 = 800_000;
const MAX_TRAFFIC_BYTES: u64 = 32 << 20;

/// Why a scenario cannot be run.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct Problem {
    /// The path of the field, such as `workload.clients[0].count`. It is empty for the whole file.
    pub field: String,
    /// What is wrong with it. Other fields that it names are paths in backticks.
    pub reason: String,
}

impl Problem {
    pub(crate) fn new(field: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { field: field.into(), reason: reason.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => out.write_str(&self.reason),
            field => write!(out, "{field}: {}", self.reason),
        }
    }
}

impl std::error::Error for Problem {}

/// Reads a scenario file: JSON in UTF-8, with or without a byte order mark. A choice may be in any
/// letter case and have spaces round it, and a whole number may be written as `1.0`.
///
/// A file of an earlier version is brought up to this one. Fails if it is malformed, of a later version, or past a limit. It runs nothing.
pub fn read(bytes: &[u8]) -> Result<Scenario, Problem> {
    let mut document = parse(bytes).map_err(|reason| Problem::new("", reason))?;
    check_kind(&document)?;
    clean_object(&mut document, &SECTIONS[0], "", "")?;
    migrate(&mut document);
    let scenario =
        Scenario::deserialize(&document).map_err(|error| Problem::new("", error.to_string()))?;
    check_settings(&scenario)?;
    check_roles(&scenario)?;
    check_totals(&scenario)?;
    Ok(scenario)
}

fn parse(bytes: &[u8]) -> Result<Json, String> {
    // A trace is likely to be past the limit too, which is not what its user needs to hear.
    if bytes.windows(15).take(64).any(|words| words == b"\"traceEvents\":[") {
        return Err("it is an exported trace, which Perfetto opens, and not a scenario".into());
    } else if bytes.len() > MAX_FILE_BYTES {
        return Err("it is larger than 64 KiB, the most that a scenario may be".into());
    }
    let text = str::from_utf8(bytes)
        .map_err(|error| format!("it is not UTF-8 text ({error}): save it as UTF-8"))?
        .trim_start_matches('\u{feff}');
    serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true if text.trim_ascii().is_empty() => "it is empty".into(),
        true => format!("it is cut short, or a bracket or a quote is never closed ({error})"),
        false => {
            let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or("");
            let near = line.char_indices().find(|(at, _)| at + 24 >= error.column());
            let near = shortened(line[near.map_or(0, |(at, _)| at)..].trim_ascii());
            format!("it is not valid JSON: {error}, near: {near}")
        }
    })
}

/// Whether it is meant as a scenario at all, and is of a version that this release reads.
fn check_kind(document: &Json) -> Result<(), Problem> {
    let unrelated = |why: &str| Problem::new("", format!("it is JSON, but not a scenario: {why}"));
    let Json::Object(fields) = document else { return Err(unrelated("that is an object")) };
    let telling = || fields.iter().map(|field| &*field.0).filter(|key| !COMMON.contains(key));
    let is_known = |key: &str| {
        key == "lesson" || section_at(key).is_some() || kind_of(&SECTIONS[0], key).is_some()
    };
    if let Some(first) = telling().next().filter(|_| !telling().any(is_known)) {
        return Err(unrelated(&format!("none has a field called \"{}\"", shortened(first))));
    }
    let reason = match fields.iter().find(|field| field.0 == "version").map(|field| &field.1) {
        Some(Json::Whole(version)) if (1..=VERSION.into()).contains(version) => return Ok(()),
        Some(Json::Whole(version @ 1..)) => {
            format!("this release reads up to {VERSION}, not {version}")
        }
        Some(other) => format!("must be a number from 1 to {VERSION}, not {other}"),
        None => format!("is missing: add \"version\": {VERSION}"),
    };
    Err(Problem::new("version", reason))
}

fn section_at(path: &str) -> Option<&'static Section> {
    SECTIONS.iter().find(|section| !path.is_empty() && section.paths.contains(&path))
}

fn kind_of(section: &Section, key: &str) -> Option<&'static Kind> {
    section.fields.iter().find(|field| field.key == key).map(|field| &field.kind)
}

/// Checks an object by the table, and spells its values as Save does. `name` is its `path` with
/// its place in a list.
fn clean_object(
    object: &mut Json,
    section: &Section,
    path: &str,
    name: &str,
) -> Result<(), Problem> {
    let Json::Object(fields) = object else { return Err(Problem::new(name, "must be an object")) };
    for index in 0..fields.len() {
        let is_repeated = fields[..index].iter().any(|earlier| earlier.0 == fields[index].0);
        let (key, value) = &mut fields[index];
        let join = |to: &str| if to.is_empty() { key.clone() } else { format!("{to}.{key}") };
        let (path, name) = (join(path), join(name));
        let outcome = match (kind_of(section, key), section_at(&path), &*path) {
            _ if is_repeated => Err("is there twice".into()),
            (Some(kind), ..) => clean_value(value, kind),
            (_, Some(inner), _) if !key.contains('.') => Ok(clean_section(value, inner, &path)?),
            (.., "version") => Ok(()),
            (.., "title" | "lesson") => clean_text(value, key == "lesson"),
            _ => Err("there is no such field".into()),
        };
        outcome.map_err(|reason| Problem::new(shortened(&name), reason))?;
    }
    Ok(())
}

fn clean_section(value: &mut Json, section: &Section, path: &str) -> Result<(), Problem> {
    match (value, section.max_items) {
        (object, None) => clean_object(object, section, path, path),
        (Json::List(items), Some(most)) if items.len() <= most => {
            let name = |index: usize| format!("{path}[{index}]");
            let mut items = items.iter_mut().enumerate();
            items.try_for_each(|(index, item)| clean_object(item, section, path, &name(index)))
        }
        (_, Some(most)) => Err(Problem::new(path, format!("must be a list of at most {most}"))),
    }
}

/// A name from a fixed set, however it was typed.
fn plain(name: &str) -> String {
    name.trim().to_ascii_lowercase()
}

fn clean_text(value: &mut Json, is_name: bool) -> Result<(), String> {
    match value {
        Json::Text(text) if text.chars().count() <= MAX_TEXT_CHARACTERS => {
            if is_name {
                *text = plain(text);
            }
            Ok(())
        }
        _ => Err(format!("must be a text of at most {MAX_TEXT_CHARACTERS} characters")),
    }
}

fn clean_value(value: &mut Json, kind: &Kind) -> Result<(), String> {
    let wanted = match (kind, &mut *value) {
        (Kind::Flag, Json::Flag(_)) => return Ok(()),
        (Kind::Flag, _) => "true or false".into(),
        (&Kind::Range(low, high), Json::Whole(it)) if (low as i64..=high as i64).contains(it) => {
            return Ok(());
        }
        (&Kind::Range(low, high), _) => {
            format!("a whole number from {} to {}", grouped(low), grouped(high))
        }
        (Kind::Choice(choices), Json::Text(text))
            if choices.iter().any(|it| it.0 == plain(text)) =>
        {
            *text = plain(text);
            return Ok(());
        }
        (Kind::Choice(choices), _) => {
            let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
            format!("one of {}", names.join(", "))
        }
    };
    Err(format!("must be {wanted}, not {value}"))
}

fn check_settings(scenario: &Scenario) -> Result<(), Problem> {
    for (run, settings) in [("a", &scenario.a), ("b", &scenario.b)] {
        let (key, reason) = if settings.low_watermark_bytes > settings.high_watermark_bytes {
            ("low_watermark_bytes", format!("must not be above `{run}.high_watermark_bytes`"))
        } else if (settings.distribution, settings.backend)
            == (Distribution::ReusePort, Backend::Kqueue)
        {
            (
                "distribution",
                format!("only Linux can share a port so: set `{run}.backend` to epoll"),
            )
        } else if scenario.workload.shutdown_at_us > 0 && settings.server != Server::Loop {
            (
                "server",
                "only an event loop can shut down: set `workload.shutdown_at_us` to 0".into(),
            )
        } else {
            continue;
        };
        return Err(Problem::new(format!("{run}.{key}"), reason));
    }
    Ok(())
}

fn check_roles(scenario: &Scenario) -> Result<(), Problem> {
    for (index, group) in scenario.workload.clients.iter().enumerate() {
        let path = |key: &str| format!("workload.clients[{index}].{key}");
        let mut runs = [("a", &scenario.a), ("b", &scenario.b)].into_iter();
        if group.role == Role::Subscribes && group.requests != 1 {
            return Err(Problem::new(path("requests"), "must be 1, for a subscriber"));
        } else if group.role != Role::Asks
            && let Some((run, _)) = runs.find(|run| run.1.server != Server::Loop)
        {
            let reason = format!("only an event loop has subscribers: change `{run}.server`");
            return Err(Problem::new(path("role"), reason));
        }
    }
    Ok(())
}

fn check_totals(scenario: &Scenario) -> Result<(), Problem> {
    let workload = &scenario.workload;
    let mut clients: Vec<_> =
        workload.groups().into_iter().map(|group| workload.clients[group]).collect();
    check_total("workload.clients", "clients", clients.len() as u64, MAX_CLIENTS)?;
    let (mut requests, mut bytes, mut messages, mut published) = (0, 0, 0, 0);
    for (index, intervention) in scenario.interventions.iter().enumerate() {
        match (intervention.action, clients.get(intervention.client as usize)) {
            (Action::Post, _) | (Action::Reset | Action::Cut | Action::Heal, Some(_)) => {}
            (Action::Connect, Some(&model)) => clients.push(model),
            (Action::Send, Some(client)) => {
                requests += 1;
                bytes += u64::from(intervention.bytes + client.reply_bytes);
                if client.role == Role::Publishes {
                    messages += 1;
                    published += u64::from(client.request_bytes);
                }
            }
            (_, None) => {
                let reason = format!("there is no client {}", intervention.client);
                return Err(Problem::new(format!("interventions[{index}].client"), reason));
            }
        }
        if index > 0 && intervention.at_ns < scenario.interventions[index - 1].at_ns {
            let reason = "must not be earlier than the intervention before it";
            return Err(Problem::new(format!("interventions[{index}].at_ns"), reason));
        }
    }
    for client in &clients {
        requests += u64::from(client.requests);
        bytes += u64::from(client.requests) * u64::from(client.request_bytes + client.reply_bytes);
        if client.role == Role::Publishes {
            messages += u64::from(client.requests);
            published += u64::from(client.requests) * u64::from(client.request_bytes);
        }
    }
    let subscribers =
        clients.iter().filter(|client| client.role == Role::Subscribes).count() as u64;
    let runs = workload.timers.iter().map(|timer| u64::from(scenario.duration_us / timer.every_us));
    check_total("duration_us", "runs of timers", runs.sum(), MAX_TIMER_RUNS)?;
    check_total(
        "workload.clients",
        "messages to subscribers",
        messages * subscribers,
        MAX_REQUESTS,
    )?;
    check_total(
        "workload.clients",
        "bytes to subscribers",
        published * subscribers,
        MAX_TRAFFIC_BYTES,
    )?;
    check_total("workload.clients", "requests", requests, MAX_REQUESTS)?;
    check_total("workload.clients", "bytes of requests and replies", bytes, MAX_TRAFFIC_BYTES)
}

fn check_total(field: &str, what: &str, total: u64, most: u64) -> Result<(), Problem> {
    let reason = || format!("{} {what} in all, and the limit is {}", grouped(total), grouped(most));
    (total <= most).then_some(()).ok_or_else(|| Problem::new(field, reason()))
}
