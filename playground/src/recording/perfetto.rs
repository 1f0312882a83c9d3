//! A recording in Chrome's JSON trace format, which Perfetto reads.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::event::Kind;
use super::reader::Recording;
use super::spans::State;

/// The format counts in microseconds.
fn micros(nanos: u64) -> f64 {
    nanos as f64 / 1000.0
}

impl Recording {
    /// Writes each thread as a lane, with its waits and callbacks as spans and the rest as marks.
    pub fn write_perfetto(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        let mut separator = "\n";
        let mut put =
            |event: Value| write!(out, "{}{event}", std::mem::replace(&mut separator, ",\n"));
        for (tid, lane) in (1..).zip(&self.lanes) {
            put(
                json!({"name": "thread_name", "ph": "M", "pid": 1, "tid": tid, "args": {"name": lane.name}}),
            )?;
            for span in lane.spans() {
                let name = match span.state {
                    State::Waiting => "wait",
                    State::Running(what) => what,
                    State::Between | State::Stopped { .. } => continue,
                };
                let (ts, dur) = (micros(span.start), micros(span.end - span.start));
                put(
                    json!({"name": name, "ph": "X", "pid": 1, "tid": tid, "ts": ts, "dur": dur, "args": {"fd": span.descriptor}}),
                )?;
            }
            for event in &lane.events {
                use Kind::*;
                if !matches!(event.kind(), Turn | Wait | Woke(_) | Started(_) | Finished | Other) {
                    let (name, ts, fd) = (event.words(), micros(event.at), event.descriptor());
                    put(
                        json!({"name": name, "ph": "i", "s": "t", "pid": 1, "tid": tid, "ts": ts, "args": {"fd": fd}}),
                    )?;
                }
            }
        }
        for stop in self.stops() {
            let (ts, dur) = (micros(stop.span.start), micros(stop.length()));
            let tid = self.lanes.len() + 1;
            put(
                json!({"name": stop.cause(), "ph": "X", "pid": 1, "tid": tid, "ts": ts, "dur": dur}),
            )?;
        }
        out.write_all(b"\n]}\n")?;
        out.flush()
    }
}
