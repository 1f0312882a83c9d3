//! Scenario files: those of version 1 open whole, and bad ones are told why.

use bareloop_playground::scenario::{Kind, SECTIONS};

use super::*;

const EVERY_FIELD: &str = include_str!("../fixtures/v1-every-field.json");
const DEFAULTS: &str = include_str!("../fixtures/v1-defaults.json");

/// Whether all that is in `part` is in `whole`, which a later release may have added to.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| holds(&whole[key], value)),
        (Value::Array(all), Value::Array(items)) => {
            all.len() == items.len() && all.iter().zip(items).all(|(a, b)| holds(a, b))
        }
        _ => whole == part,
    }
}

fn as_version_2(file: &str) -> Value {
    let mut file: Value = serde_json::from_str(file).unwrap();
    file["version"] = json!(2);
    file
}

fn refusal(file: impl AsRef<[u8]>) -> String {
    scenario::read(file.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_version_1_file_opens_whole_and_runs() {
    let scenario = scenario::read(EVERY_FIELD.as_bytes()).unwrap();
    assert!(holds(&json!(scenario), &as_version_2(EVERY_FIELD)));
    assert!(Comparison::of(&scenario).unwrap().runs.iter().all(|run| run.metrics.answered > 0));
}

#[test]
fn the_defaults_of_version_1_stay_as_they_are() {
    let workload = json!({"clients": [{}], "tasks": [{}], "timers": [{}]});
    let file = json!({"version": 1, "workload": workload, "interventions": [{}]});
    let scenario = scenario::read(file.to_string().as_bytes()).unwrap();
    assert!(holds(&json!(scenario), &as_version_2(DEFAULTS)));
}

#[test]
fn version_1_keeps_its_own_default_stall_timeout_when_it_is_saved_as_version_2() {
    let timeouts = |file: Value| {
        let saved = json!(scenario::read(file.to_string().as_bytes()).unwrap());
        assert_eq!(saved["version"], 2);
        let scenario = scenario::read(saved.to_string().as_bytes()).unwrap();
        [scenario.a.stall_timeout_ms, scenario.b.stall_timeout_ms]
    };
    assert_eq!(timeouts(json!({"version": 1, "a": {"cores": 1}})), [1000, 1000]);
    assert_eq!(timeouts(json!({"version": 1.0, "b": {"stall_timeout_ms": 7}})), [1000, 7]);
    assert_eq!(timeouts(json!({"version": 2, "b": {"stall_timeout_ms": 7}})), [30_000, 7]);
}

#[test]
fn every_field_is_in_the_table_and_takes_each_of_its_choices() {
    // A field that the table lacks would be refused here.
    let written = json!(scenario::read(DEFAULTS.as_bytes()).unwrap());
    scenario::read(written.to_string().as_bytes()).unwrap();
    for section in SECTIONS {
        for field in section.fields {
            let Kind::Choice(choices) = field.kind else { continue };
            let item = if section.max_items.is_some() { "/0" } else { "" };
            let pointer = format!("/{}{item}/{}", section.paths[0].replace('.', "/"), field.key);
            for (choice, _) in choices {
                let mut file = written.clone();
                *file.pointer_mut(&pointer).unwrap() = json!(choice);
                let scenario = scenario::read(file.to_string().as_bytes()).unwrap();
                assert_eq!(json!(scenario).pointer(&pointer).unwrap(), choice);
            }
        }
    }
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let saved = format!("\u{feff}{}", EVERY_FIELD.replace('\n', "\r\n"));
    assert_eq!(
        scenario::read(saved.as_bytes()),
        Ok(scenario::read(EVERY_FIELD.as_bytes()).unwrap())
    );
}

#[test]
fn letter_case_spaces_and_the_spelling_of_a_number_change_nothing() {
    let clean = r#"{"version": 1, "lesson": "edge", "duration_us": 2500, "a": {"wait": "busy-wait"},
        "workload": {"clients": [{"count": 3}]}, "interventions": [{"action": "reset"}]}"#;
    let typed = r#"{"version": 1.0, "lesson": " Edge", "duration_us": 2.5e3, "a": {"wait": "Busy-Wait "},
        "workload": {"clients": [{"count": 3.00}]}, "interventions": [{"action": "\u00a0RESET"}]}"#;
    assert_eq!(scenario::read(typed.as_bytes()), Ok(scenario::read(clean.as_bytes()).unwrap()));
}

#[test]
fn a_refusal_names_the_field() {
    let clients = |groups: Value| json!({"workload": {"clients": groups}});
    let acts = |acts: Value| json!({"workload": {"clients": [{}]}, "interventions": acts});
    for (mut file, message) in [
        (json!({"a": {"io_ratio": 0}}), "a.io_ratio: must be a whole number from 1 to 100, not 0"),
        (json!({"b": {"trigger": "Egde"}}), "b.trigger: must be one of edge, level, not \"Egde\""),
        (json!({"a": {"drain": 1}}), "a.drain: must be true or false, not 1"),
        (json!({"a": {"trigerr": "edge"}}), "a.trigerr: there is no such field"),
        (
            json!({"a": {"cores": 1.5}}),
            "a.cores: must be a whole number from 1 to 16, not a fraction",
        ),
        (json!({"a": {"cores": null}}), "a.cores: must be a whole number from 1 to 16, not empty"),
        (json!({"a": []}), "a: must be an object"),
        (json!({"seed": "7"}), "seed: must be a whole number"),
        (json!({"duration_us": 1e30}), "duration_us: must be a whole number"),
        (json!({"title": "x".repeat(201)}), "title: must be a text of at most 200"),
        (json!({"lesson": 2}), "lesson: must be a text"),
        (json!({"a": {"low_watermark_bytes": 70_000}}), "a.low_watermark_bytes: must not be above"),
        (json!({"b": {"backend": "kqueue", "distribution": "reuse-port"}}), "b.distribution: "),
        (json!({"a": {"server": "spin"}, "workload": {"shutdown_at_us": 9}}), "a.server: "),
        (clients(json!([{}, {"count": -1}])), "workload.clients[1].count: must be a whole number"),
        (clients(json!(vec![json!({}); 9])), "workload.clients: must be a list of at most 8"),
        (clients(json!([{"count": 64}, {}])), "workload.clients: 65 clients in all"),
        (clients(json!([{"count": 5, "requests": 5000}])), "workload.clients: 25,000 requests"),
        (
            clients(json!([{"requests": 40, "reply_bytes": 1 << 20}])),
            "workload.clients: 41,945,600 bytes",
        ),
        (
            clients(json!([{"role": "subscribes", "requests": 2}])),
            "workload.clients[0].requests: must be 1",
        ),
        (
            json!({"b": {"server": "port"}, "workload": {"clients": [{"role": "publishes"}]}}),
            "workload.clients[0].role: only an event loop",
        ),
        (
            clients(
                json!([{"role": "publishes", "requests": 5000}, {"role": "subscribes", "count": 5}]),
            ),
            "workload.clients: 25,000 messages",
        ),
        (
            json!({"duration_us": 60_000_001}),
            "duration_us: must be a whole number from 100 to 60,000,000",
        ),
        (
            json!({"duration_us": 9_000_000, "workload": {"timers": [{"every_us": 10}]}}),
            "duration_us: 900,000 runs of timers",
        ),
        (acts(json!([{"client": 1}])), "interventions[0].client: there is no client 1"),
        (acts(json!([{"at_ns": 2}, {"at_ns": 1}])), "interventions[1].at_ns: must not be earlier"),
    ] {
        file["version"] = json!(1);
        let refusal = refusal(file.to_string());
        assert!(refusal.starts_with(message), "{refusal}");
    }
}

#[test]
fn a_file_that_is_no_scenario_is_told_why() {
    assert_eq!(refusal("{}"), "version: is missing: add \"version\": 2");
    assert_eq!(refusal(r#"{"version": 3}"#), "version: this release reads up to 2, not 3");
    assert_eq!(
        refusal(r#"{"version": "1"}"#),
        r#"version: must be a number from 1 to 2, not "1" in quotes"#
    );
    assert!(refusal(r#"{"version": 1, "seed": 1, "seed": 2}"#).starts_with("seed: is there twice"));
    assert!(refusal("{\n\"version\": 1,\n}").contains("trailing comma at line 3"));
    assert!(refusal("// Größe\n{}").ends_with("line 1 column 1, near: // Größe"));
    assert_eq!(refusal(" \n"), "it is empty");
    assert!(refusal(&EVERY_FIELD[..200]).starts_with("it is cut short"));
    for unrelated in [r#"{"name": "app", "version": "1.2.0"}"#, r#"{"version": 1, "x": 2}"#, "[1]"]
    {
        assert!(refusal(unrelated).starts_with("it is JSON, but not a scenario"), "{unrelated}");
    }
    for requests in [1, 300] {
        let clients = json!([{"requests": requests, "think_us": 0}]);
        let file = json!({"version": 1, "duration_us": 9000, "workload": {"clients": clients}});
        let trace = compare(&file).runs[0].trace.to_chrome_json();
        assert_eq!(trace.len() > scenario::MAX_FILE_BYTES, requests > 1);
        assert!(refusal(trace).starts_with("it is an exported trace"));
    }
    assert!(refusal("[".repeat(60_000)).contains("not valid JSON"));
    assert!(refusal(" ".repeat(70_000)).contains("larger than 64 KiB"));
    assert!(refusal(b"\xff\xfe{\0}\0").contains("save it as UTF-8"));
}

#[test]
fn a_damaged_file_is_read_or_refused_and_what_is_read_can_be_saved() {
    let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let mut bytes = EVERY_FIELD.as_bytes().to_vec();
        let place = random.usize(..bytes.len());
        bytes[place] = random.choice(*b"0199 -.e\"{}[],:\xff").unwrap();
        if let Ok(scenario) = scenario::read(&bytes) {
            assert_eq!(scenario::read(json!(scenario).to_string().as_bytes()), Ok(scenario));
            read += 1;
        }
    }
    assert!((30..2970).contains(&read));
}
