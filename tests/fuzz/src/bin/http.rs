//! The `http` example's decoder, which must find the same requests however the stream is cut.
#![no_main]

#[path = "../../../../examples/src/http/body.rs"]
mod body;
#[path = "../../../../examples/src/http/conditions.rs"]
mod conditions;
#[path = "../../../../examples/src/http/request.rs"]
mod request;

use std::time::SystemTime;

use bareloop::Result;
use bareloop::pipeline::{Decoded, Decoder, Message};
use bareloop_fuzz::{Case, decode};
use conditions::{Answer, Version};
use request::{Part, Request, Requests};

/// Gives each head, and each body whole, since its pieces depend on the cuts.
#[derive(Default)]
struct Whole {
    requests: Requests,
    body: Vec<u8>,
}

impl Message for Whole {
    type Of<'a> = Vec<u8>;
}

impl Decoder for Whole {
    type Frame = Self;
    const MAX_INPUT: usize = Requests::MAX_INPUT;

    fn decode(&mut self, bytes: &[u8], at_end: bool) -> Result<Decoded<Vec<u8>>> {
        Ok(match self.requests.decode(bytes, at_end)? {
            Decoded::Frame(Part::Head(request), used) => Decoded::Frame(show(request), used),
            Decoded::Frame(Part::Body { data, is_last }, used) => {
                self.body.extend(data);
                if is_last {
                    Decoded::Frame(self.body.split_off(0), used)
                } else {
                    Decoded::Skip(used)
                }
            }
            Decoded::Skip(used) => Decoded::Skip(used),
            Decoded::Incomplete => Decoded::Incomplete,
        })
    }
}

fn show(request: Request<'_>) -> Vec<u8> {
    const LENGTH: u64 = 100;
    let version = Version::new(LENGTH, SystemTime::UNIX_EPOCH);
    if let Answer::Part(range) = request.conditions.answer(&version, LENGTH, true) {
        assert!(range.start < range.end && range.end <= LENGTH);
    }
    let Request { method, path, query, keep_alive, is_http_1_0, has_body, expects_answer, .. } =
        request;
    assert!(!method.is_empty() && !path.contains(['?', ' ', '\r', '\n']));
    format!("{method} {path} {query:?} {keep_alive} {is_http_1_0} {has_body} {expects_answer}")
        .into()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(case) = Case::new(input) else { return };
    case.check::<Whole>(|frame| frame, &decode::<Whole>(|frame| frame, &[case.stream]));
});
