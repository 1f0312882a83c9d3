//! Finding the lines in input that has arrived.

use std::hint::black_box;
use std::io::BufRead;

use bareloop::pipeline::{Decoded, Decoder, Lines};

use crate::time_each;

/// `line_end` returns how many bytes the first line takes. The lines are 20 to 400 bytes long.
fn time(count: u64, mut line_end: impl FnMut(&[u8]) -> usize) -> f64 {
    let mut random = fastrand::Rng::with_seed(1);
    let input: String = (0..300).map(|_| "x".repeat(random.usize(20..=400)) + "\n").collect();
    time_each(count, |count| {
        let mut rest = input.as_bytes();
        for _ in 0..count {
            rest = &rest[line_end(black_box(rest))..];
            if rest.is_empty() {
                rest = input.as_bytes();
            }
        }
    })
}

pub fn bareloop(count: u64) -> f64 {
    let mut lines = Lines::<4096>::new();
    time(count, |bytes| match lines.decode(bytes, false) {
        Ok(Decoded::Frame(_, used)) => used,
        other => panic!("a whole line has given {other:?}"),
    })
}

pub fn std(count: u64) -> f64 {
    time(count, |mut bytes| bytes.skip_until(b'\n').unwrap())
}
