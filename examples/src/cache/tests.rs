//! The protocol, on the simulated kernel.

use std::sync::Arc;
use std::time::Duration;

use bareloop::sim::{Faults, Script, SimConfig, Simulation, sweep};
use bareloop::{Address, ChannelConfig, Server, SocketOptions};

use super::resp::{event, integer, string};
use super::session::{Cache, handler};

const SECOND: Duration = Duration::from_secs(1);

fn start(sim: &mut Simulation, capacity: usize, config: ChannelConfig) -> Address {
    let server = Server::bind_with(&sim.platform(), "127.0.0.1:0", SocketOptions::new()).unwrap();
    let (server, cache) =
        (server.workers(2).channel_config(config), Arc::new(Cache::new(capacity, 2)));
    sim.start(server, move || handler(cache.clone())).unwrap().local_address()
}

fn request(line: &str) -> Vec<u8> {
    let words: Vec<_> = line.split(' ').map(|word| string(word.as_bytes())).collect();
    [format!("*{}\r\n", words.len()).into_bytes(), words.concat()].concat()
}

fn ask(script: Script, exchanges: &[(&str, &str)]) -> Script {
    let ask = |script: Script, (line, reply): &(&str, &str)| {
        script.send(request(line)).expect(reply).expect("\r\n")
    };
    exchanges.iter().fold(script, ask)
}

/// Runs one client against a cache of 1500 bytes.
fn converse(script: impl FnOnce(Script) -> Script) {
    let mut sim = Simulation::new(SimConfig::new());
    let address = start(&mut sim, 1500, ChannelConfig::new());
    sim.client(script(Script::connect(address)));
    sim.run().unwrap();
}

const EXCHANGES: &[(&str, &str)] = &[
    ("PING", "+PONG"),
    ("ping hello", "$5\r\nhello"),
    ("GET a", "$-1"),
    ("SET a one\r\ntwo", "+OK"),
    ("get a", "$8\r\none\r\ntwo"),
    ("INCR a", "-ERR value is not an integer or out of range"),
    ("INCR n", ":1"),
    ("INCR n", ":2"),
    ("GET n", "$1\r\n2"),
    ("SET n 9223372036854775807", "+OK"),
    ("INCR n", "-ERR value is not an integer or out of range"),
    ("DEL a n missing a", ":2"),
    ("SET a b EX 0", "-ERR invalid expire time in 'set' command"),
    ("SET a b EX soon", "-ERR value is not an integer or out of range"),
    ("SET a b EX 9223372036854775807", "+OK"),
    ("SET a b NX", "-ERR syntax error"),
    ("GET a b", "-ERR wrong number of arguments for 'GET'"),
    ("NO\r\n+OK", "-ERR unknown command 'NO\\r\\n+OK'"),
    ("PUBLISH nobody hears", ":0"),
];

#[test]
fn each_command_gets_its_reply() {
    converse(|script| ask(script, EXCHANGES));
}

#[test]
fn pipelined_commands_get_the_same_replies_however_their_bytes_are_split() {
    let requests: Vec<_> = EXCHANGES.iter().flat_map(|(line, _)| request(line)).collect();
    let replies: String = EXCHANGES.iter().flat_map(|(_, reply)| [reply, "\r\n"]).collect();
    let outcome = sweep(SimConfig::new().faults(Faults::all()), 0..30, |sim| {
        let config = ChannelConfig::new().read_size(sim.random().range(1..40) as u32);
        let address = start(sim, 1500, config.shared_chunks(8).max_connections(2));
        sim.client(Script::connect(address).send(&requests).expect(&replies));
        sim.run()
    });
    outcome.unwrap();
}

#[test]
fn a_line_of_words_is_a_request_and_an_empty_one_is_ignored() {
    converse(|script| script.send("\r\nSET  a b\r\n*0\r\nGET a\n").expect("+OK\r\n$1\r\nb\r\n"));
}

#[test]
fn a_value_expires_unless_it_is_set_again_and_an_increment_keeps_its_time() {
    converse(|script| {
        let set = [("SET a 1 EX 2", "+OK"), ("SET b 1 EX 2", "+OK"), ("SET b 5", "+OK")];
        let script = ask(ask(script, &set).sleep(SECOND), &[("INCR a", ":2")]);
        ask(script.sleep(SECOND), &[("GET a", "$-1"), ("DEL a", ":0"), ("INCR b", ":6")])
    });
}

#[test]
fn a_full_cache_refuses_a_value_and_keeps_the_others_until_they_expire() {
    let [first, second] = ["a", "b"].map(|key| format!("SET {key} {} EX 1", "x".repeat(600)));
    converse(|script| {
        let full = [(&*first, "+OK"), (&first, "+OK"), (&second, "-OOM the cache is full")];
        ask(ask(script, &full).sleep(SECOND), &[(&second, "+OK")])
    });
}

#[test]
fn a_malformed_request_gets_an_error_that_names_the_cause_and_a_clean_end() {
    for (bytes, cause) in [
        ("*1\r\n+PING\r\n", "a length was expected"),
        ("*-5\r\n", "a length was expected"),
        ("*1\r\n$2\r\nPING\r\n", "a string is longer than its length says"),
        ("*1\r\n$99999999", "a request can be 1 MiB long at most"),
        (&"x".repeat(70_000), "a request on one line can be 64 KiB long at most"),
    ] {
        converse(|script| {
            script.send(bytes).expect(format!("-ERR Protocol error: {cause}\r\n")).expect_end()
        });
    }
}

#[test]
fn subscribers_on_both_loops_get_every_message_in_order_though_one_pauses() {
    let mut sim = Simulation::new(SimConfig::new());
    let address = start(&mut sim, 8 << 20, ChannelConfig::new());
    let texts: Vec<_> = (0..300).map(|number| format!("{number:010000}")).collect();
    let subscriber = || {
        Script::connect(address).send(request("SUBSCRIBE t")).expect(event(
            "subscribe",
            b"t",
            &integer(1),
        ))
    };
    let messages: Vec<_> =
        texts.iter().flat_map(|text| event("message", b"t", &string(text.as_bytes()))).collect();
    sim.client(subscriber().pause_reading().sleep(5 * SECOND).resume_reading().expect(&messages));
    sim.client(subscriber().read_slowly(10_000, SECOND / 100).expect(&messages));
    let rules =
        [("GET a", "-ERR a subscriber cannot send 'GET'"), ("PING", "*2\r\n$4\r\npong\r\n$0\r\n")];
    sim.client(ask(subscriber().expect(&messages), &rules));
    let requests: Vec<_> =
        texts.iter().flat_map(|text| request(&format!("PUBLISH t {text}"))).collect();
    sim.client(Script::connect_after(SECOND, address).send(requests).expect(":3\r\n".repeat(300)));
    sim.run().unwrap();
}
