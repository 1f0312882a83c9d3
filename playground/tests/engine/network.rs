//! Clients behind links, and the two lessons that have them.

use super::claims::*;
use super::*;

const MS: u64 = 1_000_000;

fn download(link: Value, interventions: Value) -> Run {
    let mut client = json!({"reply_bytes": 200_000, "link_kbps": 8000});
    client.as_object_mut().unwrap().extend(link.as_object().unwrap().clone());
    let [run, _] = compare(&json!({
        "version": 2, "duration_us": 60_000_000, "interventions": interventions,
        "workload": {"clients": [client, {"start_us": 59_000_000}]},
    }))
    .runs;
    run
}

/// The times and levels of one list of the first link, as the page gets it.
fn drawn(run: &Run, list: &str) -> Vec<(u64, u64)> {
    let numbers: Vec<u64> =
        serde_json::from_value(json!(run.timeline())["links"][0][list].clone()).unwrap();
    numbers.chunks(2).map(|pair| (pair[0], pair[1])).collect()
}

/// When a subscriber got each of its messages.
fn messages(run: &Run, client: u32) -> Vec<u64> {
    told(run, &format!("Client {client} gets a message"))
}

#[test]
fn a_download_takes_as_long_as_its_links_rate_and_delay_say() {
    for (kbps, delay_ms) in [(8000, 1), (8000, 20), (20_000, 1)] {
        let run = download(json!({"link_kbps": kbps, "link_delay_us": delay_ms * 1000}), json!([]));
        let least = 200_000 * 8 * MS / kbps + 2 * delay_ms * MS;
        let most = least * 11 / 10 + 6 * delay_ms * MS;
        assert!((least..most).contains(&p99(&run)), "{kbps} {delay_ms}: {}", p99(&run));
        assert_eq!((run.metrics.answered, run.metrics.bytes_lost), (2, 0));
        let flight = drawn(&run, "in_flight");
        assert!(flight.iter().any(|it| it.1 > 10_000) && flight.iter().all(|it| it.1 <= 65_536));
        assert_eq!(flight.last().unwrap().1, 0);
    }
}

#[test]
fn every_byte_that_is_lost_is_sent_again_and_each_is_a_step() {
    let run = download(json!({"link_loss_percent": 10}), json!([]));
    let metrics = &run.metrics;
    assert!(metrics.answered == 2 && metrics.faults == 0);
    assert!(metrics.bytes_lost > 10_000 && metrics.bytes_repeated >= metrics.bytes_lost);
    let bytes_in = |words: &str| -> u64 {
        let steps = run.story().map(|it| it.1).filter(|it| it.contains(words));
        let amount = |step: String| {
            step.split_once(" bytes")?.0.rsplit(' ').next()?.replace(',', "").parse::<u64>().ok()
        };
        steps.filter_map(amount).sum()
    };
    assert_eq!(bytes_in("loses the packet"), drawn(&run, "lost").last().unwrap().1);
    assert_eq!(bytes_in("bytes again"), drawn(&run, "repeated").last().unwrap().1);
}

#[test]
fn a_cut_changes_nothing_before_it_and_carries_nothing_until_it_is_healed() {
    let act = |at_ms: u64, action, client| json!({"at_ns": at_ms * MS, "action": action, "client": client});
    let acts =
        [(90, "heal", 0), (100, "cut", 0), (200, "cut", 0), (300, "cut", 1), (5000, "heal", 0)];
    let run = download(json!({}), acts.map(|it| act(it.0, it.1, it.2)).into());
    let before = |run: &Run| {
        let steps = run.story().take_while(|it| it.0 < 100 * MS);
        steps.map(|it| it.1).filter(|it| !it.contains("nothing happens")).collect::<Vec<_>>()
    };
    assert_eq!(before(&run), before(&download(json!({}), json!([]))));
    assert_eq!(told(&run, "so nothing happens"), [90 * MS, 200 * MS, 300 * MS]);
    assert_eq!(drawn(&run, "is_cut"), [(100 * MS, 1), (5000 * MS, 0)]);
    assert!(drawn(&run, "in_flight").iter().all(|it| !(200 * MS..5000 * MS).contains(&it.0)));
    assert!(run.metrics.answered == 2 && p99(&run) > 4900 * MS);
}

#[test]
fn a_short_timeout_cuts_a_peer_that_an_outage_has_only_delayed() {
    let mut lesson = Claims::of("outage");
    let [hasty, patient] = lesson.runs(0);
    let by_chance = told(&patient, "bytes, and the link loses the packet").len();
    let metrics = &patient.metrics;
    lesson.says("loses 1% of its packets", (3..15).contains(&by_chance));
    lesson.says("sends what is lost again", metrics.bytes_repeated >= metrics.bytes_lost);
    let outage = [(300 * MS, 1), (1800 * MS, 0)];
    lesson.says(
        "From 0.3 s to 1.8 s",
        [&hasty, &patient].iter().all(|it| drawn(it, "is_cut") == outage),
    );
    let cut = told(&hasty, "resets client 0, because it has stalled");
    let [deaf, _] = lesson.runs_with(0, |file| {
        file["interventions"] = json!([]);
        file["workload"]["clients"][0]["sip_bytes"] = json!(1);
        file["workload"]["clients"][0]["sip_every_us"] = json!(9_000_000);
    });
    lesson.says("just like a peer that has stopped", told(&deaf, "because it has stalled") == cut);
    let [_, roomy] = lesson.runs_with(0, |file| file["b"]["output_pool_bytes"] = json!(32 << 20));
    lesson.says("client 1 has to wait", held_up(&patient) == [0, 1] && held_up(&roomy) == [0]);

    lesson.says("after 1 s with no progress", (1300 * MS..1500 * MS).contains(&cut[0]));
    let [soon, late] = [&hasty, &patient].map(|run| told(run, "Client 1 has its whole reply")[0]);
    lesson.says(
        "answered sooner and the download is lost",
        cut[0] < soon && soon < late && hasty.metrics.lost == 1,
    );
    let default = scenario::Settings::default().stall_timeout_ms;
    lesson.says("both get their whole reply", default == 30_000 && metrics.answered == 2);
    let resumed = drawn(&patient, "in_flight").iter().find(|it| it.0 > 1800 * MS).unwrap().0;
    let mut tries = told(&patient, "but the link is cut");
    tries.retain(|at| *at > 450 * MS);
    tries.push(resumed);
    let waits: Vec<_> = tries.windows(2).map(|pair| pair[1] - pair[0]).collect();
    lesson.says("stays silent for a while", resumed > 2300 * MS);
    lesson.says(
        "waits longer before each new try",
        waits.len() > 1 && waits.is_sorted_by(|a, b| a < b),
    );
}

#[test]
fn a_slow_subscriber_costs_the_publisher_time_or_itself_messages() {
    let mut lesson = Claims::of("subscriber");
    let ([wait, reset], [_, skip]) = (lesson.runs(0), lesson.runs(1));
    let all = [&wait, &reset, &skip];
    lesson
        .says("publishes 160 messages", all.iter().all(|it| it.metrics.messages_published == 160));
    lesson.says("Client 1 keeps up", all.iter().all(|run| messages(run, 1).len() == 160));
    let pace = |run: &Run, client| (messages(run, client)[159] - messages(run, client)[59]) / 100;
    lesson.says("a third of that rate", pace(&wait, 2) / pace(&reset, 1) == 3);
    let pays = |run: &Run| {
        [
            !told(run, "holds work back").is_empty(),
            run.metrics.peers_cut > 0,
            run.metrics.messages_skipped > 0,
        ]
    };
    let payers = [[true, false, false], [false, true, false], [false, false, true]];
    lesson.says("somebody has to pay", all.map(pays) == payers);

    lesson.says("nothing is lost", wait.metrics.messages_received == 320);
    lesson.says("held to the pace of client 2", pace(&wait, 1).abs_diff(pace(&wait, 2)) < 3 * MS);
    let cut = told(&reset, "resets client 2, because it is too far behind")[0];
    let had = |client| messages(&reset, client).iter().filter(|at| **at < cut).count();
    lesson.says("well past `max_backlog`", (had(1) - had(2)) * 32_000 > 2 << 20);
    lesson.says("the others never wait", held_up(&reset) == [2] && pace(&reset, 1) < 11 * MS);
    let default = bareloop::LagPolicy::default();
    lesson.says("That is the default", default == bareloop::LagPolicy::Reset);

    let got = messages(&skip, 2).len() as u64;
    lesson
        .says("stays connected", owners(&skip, 2) == ["loop"] && told(&skip, "closes").is_empty());
    lesson.says("its handler is told how many", got + skip.metrics.messages_skipped == 160);
    let sent: u64 = results(&skip, "send").iter().chain(&results(&skip, "sendmsg")).sum();
    lesson.says("misses whole messages", sent == (160 + got) * 32_000 + 162 * 64);
    lesson.says("Nobody waits for it", held_up(&skip) == [2] && pace(&skip, 1) < 11 * MS);
}
