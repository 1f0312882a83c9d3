//! `--record`, and the recorder under it, as the playground's reader sees them.

use std::path::Path;
use std::time::Instant;

use bareloop::file::{Pool, PoolConfig};
use bareloop::record::{self, Drain, Recorder, RecordingConfig};
use bareloop::{Channel, EventLoop, Handler, Memory, Observation, Observer};
use bareloop_playground::recording::{Counts, Ending, Kind, Recording, Stall, State};
use rustix::process::Signal;

use super::*;

fn read(path: &Path) -> Recording {
    Recording::read(&std::fs::read(path).unwrap(), |_| ()).unwrap()
}

/// Waits until the file of a live recording satisfies `holds`.
fn await_file(path: &Path, holds: impl Fn(&Recording) -> bool) -> Recording {
    let start = Instant::now();
    loop {
        if let Some(recording) = path.exists().then(|| read(path)).filter(&holds) {
            return recording;
        }
        assert!(start.elapsed() < PATIENCE, "{}", read(path).report());
        std::thread::park_timeout(Duration::from_millis(20));
    }
}

fn recorded(line: &str) -> (tempfile::TempDir, std::path::PathBuf, Server) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("server.rec");
    let server = Server::start(command(line).arg("--record").arg(&path));
    (folder, path, server)
}

#[test]
fn each_api_counts_2000_requests_after_sigkill_and_records_no_payload() {
    for line in ["echo", "echo-async", "echo-port --threads 2"] {
        let (_folder, path, mut server) = recorded(line);
        let mut stream = connect(server.address);
        for _ in 0..2000 {
            stream.write_all(b"a secret").unwrap();
            expect(&stream, b"a secret");
        }
        await_file(&path, |recording| recording.summary().counts.writes == 2000);
        server.signal(Signal::KILL);
        server.wait();
        let (recording, bytes) = (read(&path), std::fs::read(&path).unwrap());
        let Counts { reads, bytes_read, bytes_written, dropped, .. } = recording.summary().counts;
        assert_eq!(
            [reads, bytes_read, bytes_written, dropped],
            [2000, 16_000, 16_000, 0],
            "{line}"
        );
        assert!(!recording.is_cut_short && !bytes.windows(6).any(|text| text == b"secret"));
    }
}

#[test]
fn a_boss_and_its_workers_each_have_a_lane_and_each_close_has_its_reason() {
    let (_folder, path, mut server) = recorded("http --threads 2");
    let [mut leaves, mut breaks, mut asks] = [(); 3].map(|()| connect(server.address));
    for stream in [&mut leaves, &mut breaks] {
        stream.write_all(http::GET.as_bytes()).unwrap();
        expect_dated(stream, format!("{}{}", http::OK, http::BODY).as_bytes());
    }
    drop(leaves);
    reset(breaks);
    asks.write_all(b"GET / HTTP/1.0\r\n\r\n")
        .and_then(|()| asks.read_to_end(&mut Vec::new()))
        .unwrap();
    await_file(&path, |recording| recording.summary().counts.closes.len() == 3);
    server.signal(Signal::TERM);
    assert!(server.wait().success());
    let recording = read(&path);
    let mut names: Vec<_> = recording.lanes.iter().map(|lane| &*lane.name).collect();
    names.sort();
    assert_eq!(names, ["bareloop-0", "bareloop-1", "bareloop-boss"]);
    let counts = recording.summary().counts;
    assert_eq!(counts.closes, [(Ending::ByPeer, 1), (Ending::ByUs, 1), (Ending::Broken, 1)].into());
    assert_eq!((counts.accepts, counts.reads), (3, 3));
}

#[test]
fn an_axum_router_is_recorded() {
    let (_folder, path, server) = recorded("http-axum");
    let mut stream = connect(server.address);
    stream.write_all(http::GET.as_bytes()).unwrap();
    expect(&stream, b"HTTP/1.1 200 OK");
    let counts =
        await_file(&path, |recording| recording.summary().counts.writes > 0).summary().counts;
    assert_eq!((counts.accepts, counts.bytes_read), (1, http::GET.len() as u64));
    assert!(counts.tasks > 0);
}

#[test]
fn a_restart_keeps_the_last_recording_and_no_other_file_is_overwritten() {
    let (folder, path, server) = recorded("cache");
    let _client = connect(server.address);
    await_file(&path, |recording| recording.summary().counts.accepts == 1);
    drop(server);
    let _second = Server::start(command("cache --record").arg(&path));
    assert_eq!(read(&folder.path().join("server.rec.old")).summary().counts.accepts, 1);

    let notes = folder.path().join("notes.txt");
    std::fs::write(&notes, "mine").unwrap();
    let output = command("cache --record").arg(&notes).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr)
            .contains("notes.txt exists, and is not a recording")
    );
    assert_eq!(std::fs::read(notes).unwrap(), b"mine");
}

/// An echo that blocks at `slow` for 50 ms, and at `hang` until it is let go.
struct Blocker(std::sync::Arc<std::sync::Barrier>);

impl Handler for Blocker {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> bareloop::Result<()> {
        match bytes {
            b"slow" => std::thread::sleep(Duration::from_millis(50)),
            b"hang" => _ = self.0.wait(),
            _ => {}
        }
        channel.write(bytes)
    }
}

#[test]
fn a_handler_that_blocks_under_load_is_named_with_its_channel_and_its_moment() {
    let (folder, gate) =
        (tempfile::tempdir().unwrap(), std::sync::Arc::new(std::sync::Barrier::new(2)));
    let (path, own) = (folder.path().join("server.rec"), gate.clone());
    let config = RecordingConfig::new().dump_when_slower_than(Duration::from_millis(40));
    let live = record::Recording::create(&path, config).unwrap();
    let server = bareloop::Server::bind("127.0.0.1:0").unwrap().record(&live);
    let server = server.serve(move || Blocker(own.clone())).unwrap();
    let streams = [(); 8].map(|()| connect(server.handle().local_address().ip().unwrap()));
    let unix_now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    echo_rounds(&streams, 100, 64);
    let before = unix_now();
    (&streams[3]).write_all(b"slow").unwrap();
    echo_rounds(&streams[4..], 100, 64);
    expect(&streams[3], b"slow");
    let (after, dump) = (unix_now(), folder.path().join("dump.rec"));

    live.dump(&dump).unwrap();
    let recording = read(&dump);
    // On a busy machine another thing may have taken longer still.
    let is_it = |descriptor, at| {
        let history = recording.history(descriptor, at);
        history.iter().any(|(_, event)| event.kind() == Kind::Read(4) && event.at <= at)
    };
    let summary = recording.summary();
    let stall = summary
        .stalls
        .iter()
        .find(|stall| stall.span.descriptor.is_some_and(|fd| is_it(fd, stall.span.start)));
    let (span, cause) = (stall.unwrap().span, stall.unwrap().cause());
    // On a busy machine, a remark on a stop of the process may follow.
    let cause = cause.split(',').next().unwrap();
    assert_eq!(cause, format!("read callback on fd {}", span.descriptor.unwrap()));
    let (began, slack) = (recording.unix_start.unwrap() + span.start, 20_000_000);
    assert!(span.end - span.start >= 50_000_000 && (before - slack..after).contains(&began));
    assert!(
        recording
            .report()
            .contains(&format!("at {}, thread bareloop-0: {cause}", recording.moment(span.start)))
    );
    assert!(
        summary
            .slowest
            .iter()
            .any(|it| Some(it.descriptor) == span.descriptor && it.slowest >= 50_000_000)
    );
    await_file(&folder.path().join("server.rec.slow"), |slow| !slow.summary().stalls.is_empty());

    (&streams[0]).write_all(b"hang").unwrap();
    let hangs = |recording: &Recording| {
        let stalls = recording.summary().stalls;
        stalls.iter().any(|stall| {
            stall.span.is_unfinished && stall.span.state == State::Running("read callback")
        })
    };
    let outcome = std::panic::catch_unwind(|| await_file(&path, hangs));
    gate.wait();
    outcome.unwrap();
}

#[test]
fn a_full_file_keeps_the_newest_events_of_every_thread_and_does_not_grow() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("small.rec");
    let live =
        record::Recording::create(&path, RecordingConfig::new().max_bytes(32 << 10)).unwrap();
    let [mut busy, mut quiet] = ["busy", "quiet"].map(|name| live.recorder(name));
    quiet.observe(Observation::Turn);
    live.dump(folder.path().join("early.rec")).unwrap();
    (0..20_000).for_each(|_| busy.observe(Observation::Turn));
    busy.observe(Observation::Finished(bareloop::Activity::Task));
    live.dump(folder.path().join("later.rec")).unwrap();
    quiet.observe(Observation::Turn);
    drop(live);
    let recording = read(&path);
    assert_eq!(std::fs::metadata(path).unwrap().len(), 32 << 10);
    assert!(recording.has_wrapped && !recording.is_cut_short);
    assert!((2000..3100).contains(&recording.lanes[0].events.len()));
    assert_eq!(recording.lanes[0].events.last().unwrap().kind(), Kind::Finished);
    assert_eq!(recording.lanes[1].events.len(), 2);
}

#[test]
fn a_ring_that_is_not_emptied_drops_events_and_says_how_many_where_they_are_missing() {
    let memory = Memory::allocate(Recorder::memory_size(16)).unwrap();
    let ((mut recorder, mut drain), mut file) =
        (Recorder::new(memory, 16, "own").unwrap(), Drain::header().to_vec());
    for turns in [100, 3] {
        (0..turns).for_each(|_| recorder.observe(Observation::Turn));
        while let Some(block) = drain.next_block() {
            file.extend(block);
        }
    }
    let recording = Recording::read(&file, |_| ()).unwrap();
    let kinds: Vec<_> = recording.lanes[0].events.iter().map(|event| event.kind()).collect();
    assert_eq!(kinds, [&[Kind::Turn; 16][..], &[Kind::Dropped(84)], &[Kind::Turn; 3]].concat());
    assert!(recording.report().contains("84 events dropped"));
}

#[test]
fn every_event_is_either_read_or_counted_while_another_thread_drains() {
    let memory = Memory::allocate(Recorder::memory_size(64)).unwrap();
    let ((recorder, mut drain), mut file) =
        (Recorder::new(memory, 64, "own").unwrap(), Drain::header().to_vec());
    let writer = std::thread::spawn(move || {
        let mut event_loop = EventLoop::builder().observer(recorder).build().unwrap();
        (0..3000).for_each(|_| event_loop.drive().map(drop).unwrap());
    });
    let mut is_over = false;
    while !std::mem::replace(&mut is_over, writer.is_finished()) {
        while let Some(block) = drain.next_block() {
            file.extend(block);
        }
    }
    let mut counted = 0;
    let count = |observation| {
        counted += u64::from(matches!(
            observation,
            Observation::Turn | Observation::Wait { .. } | Observation::Woke { .. }
        ))
    };
    let mut event_loop = EventLoop::builder().observer(count).build().unwrap();
    (0..3000).for_each(|_| event_loop.drive().map(drop).unwrap());
    drop(event_loop);
    let recording = Recording::read(&file, |_| ()).unwrap();
    let size = |kind| if let Kind::Dropped(events) = kind { u64::from(events) } else { 1 };
    assert_eq!(
        recording.lanes[0].events.iter().map(|event| size(event.kind())).sum::<u64>(),
        counted
    );
}

fn unix_nanos() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

#[test]
fn a_process_that_is_stopped_while_clients_ask_is_listed_every_time_and_no_callback_is_blamed() {
    const MS: u64 = 1_000_000;

    let (_folder, path, server) = recorded("cache --threads 2");
    let mut streams = [(); 4].map(|()| connect(server.address));
    for _ in 0..3 {
        streams.iter_mut().for_each(|stream| stream.write_all(b"PING\r\n").unwrap());
        streams.iter().for_each(|stream| expect(stream, b"+PONG\r\n"));
        server.signal(Signal::STOP);
        let stopped = unix_nanos();
        // The two sleeps are the stall that is staged.
        std::thread::sleep(Duration::from_millis(100));
        streams.iter_mut().for_each(|stream| stream.write_all(b"PING\r\n").unwrap());
        std::thread::sleep(Duration::from_millis(200));
        let continued = unix_nanos();
        server.signal(Signal::CONT);
        streams.iter().for_each(|stream| expect(stream, b"+PONG\r\n"));

        // On a busy machine the signal can be late, and other things can stall too.
        let (from, to) = (stopped + 60 * MS, continued - MS);
        let covers = |recording: &Recording, start: u64, length: u64| {
            let start = recording.unix_start.unwrap() + start;
            start <= from && start + length >= to
        };
        let recording = await_file(&path, |recording| {
            let is_it = |stall: &Stall| {
                stall.span.state == State::Stopped { is_certain: true }
                    && covers(recording, stall.span.start, stall.length())
            };
            let summary = recording.summary();
            let waited = summary.slowest.iter().filter(|it| it.slowest >= 200 * MS);
            summary.stalls.iter().any(is_it) && waited.count() == 4
        });
        let blames =
            |it: &Stall| it.lane.is_some() && covers(&recording, it.span.start, it.length());
        assert!(!recording.summary().stalls.iter().any(blames), "{}", recording.report());
        assert!(recording.report().contains("the process did not run"));
    }
}

/// Answers with more than a socket's buffers hold.
struct Flood;

impl Handler for Flood {
    fn read(&mut self, channel: &mut Channel<'_>, _: &[u8]) -> bareloop::Result<()> {
        Ok(channel.write_buffer(vec![0; 32 << 20])?)
    }
}

#[test]
fn a_peer_that_does_not_read_and_a_job_that_blocks_are_each_named_while_they_last() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("server.rec");
    let live = record::Recording::create(&path, RecordingConfig::new()).unwrap();
    let server =
        bareloop::Server::bind("127.0.0.1:0").unwrap().record(&live).serve(|| Flood).unwrap();
    let pool = Pool::recorded(PoolConfig::new().threads(1), &live).unwrap();
    let ((release, released), began) = (std::sync::mpsc::channel::<()>(), Instant::now());
    pool.run(move || _ = released.recv()).then(|_| ()).unwrap();
    let mut stream = connect(server.handle().local_address().ip().unwrap());
    stream.write_all(b"?").unwrap();

    let summary = await_file(&path, |recording| {
        let summary = recording.summary();
        summary.fullest.iter().any(|it| it.longest_full >= 100_000_000)
            && summary.jobs.iter().any(|it| it.span.is_unfinished && it.length() >= 100_000_000)
    })
    .summary();
    let ([socket], [job]) = (&summary.fullest[..], &summary.jobs[..]) else {
        panic!("{summary:?}")
    };
    assert!(socket.total_full.max(job.length()) <= began.elapsed().as_nanos() as u64);
    assert!(summary.stalls.iter().all(|stall| stall.span.state != State::Running("pool job")));
    drop((release, stream));
}

#[test]
fn a_full_file_keeps_a_callback_that_hangs_and_a_quiet_threads_new_events() {
    let folder = tempfile::tempdir().unwrap();
    let (path, copy) = (folder.path().join("small.rec"), folder.path().join("copy.rec"));
    let config = RecordingConfig::new().max_bytes(128 << 10);
    let live = record::Recording::create(&path, config).unwrap();
    let pool = Pool::recorded(PoolConfig::new().threads(1), &live).unwrap();
    let (release, released) = std::sync::mpsc::channel::<()>();
    pool.run(move || _ = released.recv()).then(|_| ()).unwrap();
    await_file(&path, |recording| !recording.summary().jobs.is_empty());

    let [mut busy, mut quiet] = ["busy", "quiet"].map(|name| live.recorder(name));
    for round in 1..=40 {
        quiet.observe(Observation::Turn);
        live.dump(&copy).unwrap();
        (0..2000).for_each(|_| busy.observe(Observation::Finished(bareloop::Activity::Task)));
        live.dump(&copy).unwrap();
        let recording = read(&copy);
        let lane = recording.lanes.iter().find(|lane| lane.name == "quiet");
        assert_eq!(lane.map(|lane| lane.events.len()), Some(round));
        assert!(!recording.is_cut_short && recording.summary().jobs[0].span.is_unfinished);
    }
    assert!(read(&copy).report().contains("older events were overwritten. Those up to"));
    drop(release);
}

#[test]
fn a_recording_says_whether_it_was_finished_and_no_cut_of_it_adds_a_stall() {
    let (_folder, path, mut server) = recorded("echo --threads 2");
    echo_rounds(&[(); 4].map(|()| connect(server.address)), 100, 64);
    let live = await_file(&path, |recording| recording.summary().counts.writes == 400);
    assert!(live.report().contains("still being written"));
    server.signal(Signal::TERM);
    assert!(server.wait().success());
    let (whole, bytes) = (read(&path), std::fs::read(&path).unwrap());
    assert_eq!((whole.is_closed, whole.is_cut_short), (Some(true), false));

    // A busy machine has stalls of its own. A cut can move the time from which they are counted.
    let spans = whole.lanes.iter().flat_map(|lane| lane.spans());
    let real: Vec<_> = spans.map(|span| (span.state, span.end - span.start)).collect();
    for len in (48..bytes.len()).step_by(200) {
        let stalls = Recording::read(&bytes[..len], |_| ()).unwrap().summary().stalls;
        for Stall { span, .. } in stalls.into_iter().filter(|stall| stall.lane.is_some()) {
            assert!(real.contains(&(span.state, span.end - span.start)), "at {len}: {span:?}");
        }
    }
}
