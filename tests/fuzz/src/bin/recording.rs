//! The reader of recordings: it refuses a file with a reason, or gives what can be explained.
#![no_main]

use bareloop::record::Drain;
use bareloop_playground::recording::Recording;

fn check(file: &[u8]) {
    match Recording::read(file, |_| ()) {
        Ok(recording) => {
            assert!(
                recording.lanes.iter().all(|lane| lane.events.is_sorted_by_key(|event| event.at))
            );
            assert!(!recording.report().contains('\x1b'));
            recording.write_perfetto(std::io::sink()).unwrap();
        }
        Err(refusal) => assert!(!refusal.to_string().is_empty()),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check(input);
    // Few inputs get past the header by themselves, so each is also tried as what follows one.
    let (mut header, (fields, blocks)) = (Drain::header(), input.split_at(input.len().min(64)));
    header[20..][..fields.len()].copy_from_slice(fields);
    // Version 1 has no check of a block, which few inputs would pass.
    for version in [1, 2] {
        header[16] = version;
        check(&[&header[..], blocks].concat());
    }
});
