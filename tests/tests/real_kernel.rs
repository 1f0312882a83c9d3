//! What only real threads and a real kernel can stage.

use std::io::{IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use bareloop::port::{Port, PortConfig};
use bareloop::*;
use bareloop_examples::Echo;
use bareloop_tests::client::{PATIENCE, connect, expect};
use bareloop_tests::platform::host::PortThreads;
use bareloop_tests::port_echo;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

fn start(config: LoopConfig) -> (Handle, thread::JoinHandle<Counters>) {
    let (sender, receiver) = mpsc::channel();
    let thread = thread::spawn(move || {
        let mut event_loop =
            EventLoop::builder().config(config).observer(Counters::default()).build().unwrap();
        sender.send(event_loop.handle()).unwrap();
        event_loop.run().unwrap();
        *event_loop.observer()
    });
    (receiver.recv().unwrap(), thread)
}

// Rule: work that arrives just as the loop falls asleep still runs.
#[test]
fn tasks_posted_as_the_loop_goes_to_sleep_all_run_with_at_most_one_wake_a_sleep() {
    for waker in [WakerKind::Native, WakerKind::Pipe] {
        let (handle, thread) = start(LoopConfig::new().waker(waker));
        let producer = || {
            let (sender, ran) = mpsc::channel();
            // Each burst goes quiet until its last task has run, so a lost wake would hang here.
            for _ in 0..2000 {
                let sender = sender.clone();
                handle.post(|_| ()).unwrap();
                handle.post(move |_| sender.send(()).unwrap()).unwrap();
                ran.recv_timeout(PATIENCE).unwrap();
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(producer)));
        handle.stop();
        let counters = thread.join().unwrap();
        assert_eq!(counters.tasks, 12_000);
        assert!(
            counters.wakes_written <= counters.waits + counters.polls && counters.wakes_elided > 0
        );
    }
}

#[test]
fn a_loop_that_skips_its_empty_phases_misses_no_post_timer_hook_or_stop() {
    for has_hook in [false, true] {
        let (hooks, (sender, receiver)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
        let counted = hooks.clone();
        // Only a loop with no observer skips.
        let thread = thread::spawn(move || {
            let mut event_loop = EventLoop::new().unwrap();
            if has_hook {
                event_loop.before_sleep(move |_| _ = counted.fetch_add(1, SeqCst));
            }
            sender.send(event_loop.handle()).unwrap();
            event_loop.run().unwrap();
        });
        let (handle, (sender, ran)) = (receiver.recv().unwrap(), mpsc::channel());
        for round in 0..3000 {
            let (sender, before) = (sender.clone(), hooks.load(SeqCst));
            let job = move |_: &mut Context<'_>| sender.send(()).unwrap();
            match round % 3 {
                0 => handle.post(job).unwrap(),
                1 => _ = handle.schedule(Duration::ZERO, job).unwrap(),
                _ => _ = handle.schedule(Duration::from_micros(50), job).unwrap(),
            }
            ran.recv_timeout(PATIENCE).unwrap();
            let start = Instant::now();
            while has_hook && round % 100 == 0 && hooks.load(SeqCst) == before {
                assert!(start.elapsed() < PATIENCE, "the hook was skipped");
                thread::yield_now();
            }
        }
        handle.stop();
        thread.join().unwrap();
    }
}

// Rule: when several threads post at once, the last task still runs.
#[test]
fn the_last_of_several_threads_wakes_ends_a_selectors_wait() {
    for kind in [WakerKind::Native, WakerKind::Pipe] {
        let (mut selector, sent) = (Selector::new_with(Native, kind).unwrap(), AtomicU64::new(0));
        let waker = selector.waker().unwrap();
        let send = || {
            sent.fetch_add(1, SeqCst);
            waker.wake().unwrap();
        };
        for round in 1..=300 {
            thread::scope(|scope| {
                (0..3).for_each(|_| _ = scope.spawn(|| (0..5).for_each(|_| send())));
                while sent.load(SeqCst) < round * 15 {
                    let found = selector
                        .wait(&mut [Event::default()], Some(PATIENCE))
                        .map(|ready| ready.woken());
                    assert_eq!(found, Ok(true));
                }
            });
        }
    }
}

// Rule: work that races a shutdown runs or is handed back, and writes to no reused descriptor.
#[test]
fn a_post_that_races_shutdown_runs_or_is_handed_back() {
    for _ in 0..200 {
        let ((handle, thread), ran) = (start(LoopConfig::new()), Arc::new(AtomicU64::new(0)));
        let mut taken = 0;
        handle.post(|context| context.stop()).unwrap();
        loop {
            let ran = ran.clone();
            match handle.post(move |_| _ = ran.fetch_add(1, SeqCst)) {
                Ok(()) => taken += 1,
                Err(rejected) if rejected.error().kind() == ErrorKind::Closed => break,
                Err(_) => thread::yield_now(),
            }
        }
        thread.join().unwrap();
        assert_eq!((ran.load(SeqCst), Arc::strong_count(&ran)), (taken, 1));
    }
}

// Rule: work that races a shutdown runs or is handed back, and writes to no reused descriptor.
#[test]
fn a_handle_that_outlives_a_sleeping_loop_writes_to_no_reused_descriptor() {
    for waker in [WakerKind::Native, WakerKind::Pipe] {
        let mut event_loop =
            EventLoop::builder().config(LoopConfig::new().waker(waker)).build().unwrap();
        let handle = event_loop.handle();
        assert_eq!(event_loop.drive(), Ok(Resume::WhenReadable));
        drop(event_loop);
        let pairs: Vec<_> = (0..8).map(|_| UnixStream::pair().unwrap()).collect();
        handle.stop();
        let unread = |stream| rustix::io::ioctl_fionread(stream).unwrap();
        assert!(pairs.iter().all(|(left, right)| unread(left) + unread(right) == 0));
    }
}

/// Makes the calling thread a port's only one.
fn serve_a_port_until_an_accept_times_out(timeout: Duration) {
    let threads = PortThreads::start(&Native, PortConfig::new(), 0);
    let (port, (sender, outcome)) = (threads.port.clone(), mpsc::channel());
    let listener = port.listen(Listener::bind("127.0.0.1:0").unwrap()).unwrap();
    let handler = move |accepted: port::Accepted| {
        sender.send(accepted.result.unwrap_err().kind()).unwrap();
        port.shutdown();
    };
    listener.accept().timeout(timeout).then(handler).unwrap();
    threads.port.work();
    assert_eq!(outcome.recv(), Ok(ErrorKind::TimedOut));
}

// Rule: signals do not move a deadline.
#[test]
#[expect(unsafe_code, reason = "signals one thread")]
fn a_signal_every_10_ms_does_not_move_a_200_ms_deadline() {
    let signalled = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(libc::SIGUSR1, signalled.clone()).unwrap();
    let (delay, start) = (Duration::from_millis(200), Instant::now());
    let waiter = thread::spawn(move || {
        let mut event_loop = EventLoop::builder().observer(Counters::default()).build().unwrap();
        event_loop.context().schedule(delay, |context| context.stop()).unwrap();
        event_loop.run().unwrap();
        assert!(start.elapsed() >= delay && event_loop.observer().waits > 1);
        Selector::new().unwrap().wait(&mut [Event::default()], Some(delay)).unwrap();
        assert!(start.elapsed() >= 2 * delay);
        task::block_on(async |runtime| runtime.sleep(delay).await).unwrap();
        assert!(start.elapsed() >= 3 * delay);
        serve_a_port_until_an_accept_times_out(delay);
        assert!(start.elapsed() >= 4 * delay);
    });
    // A wait that started over after each signal would never end.
    while !waiter.is_finished() {
        assert!(start.elapsed() < PATIENCE);
        // SAFETY: the thread has not been joined, so its id is valid.
        unsafe { libc::pthread_kill(waiter.as_pthread_t() as _, libc::SIGUSR1) };
        thread::park_timeout(Duration::from_millis(10));
    }
    waiter.join().unwrap();
    assert!(signalled.load(SeqCst));
}

/// Runs each API's echo only after `send` has returned, so all that it sent shares one edge.
fn echo_after<S: std::io::Read>(
    address: impl Fn(&str) -> String,
    send: impl Fn(Address) -> S,
    reply: &[u8],
) {
    let stage = |api| {
        let listener = Listener::bind(&*address(api)).unwrap();
        (send(listener.local_address().unwrap()), listener)
    };
    let ((client, listener), port) = (stage("port"), Port::new(PortConfig::new()).unwrap());
    port_echo::serve(&port.listen(listener).unwrap());
    expect(client, reply);

    for api in ["channel", "async"] {
        let ((client, listener), (sender, receiver)) = (stage(api), mpsc::channel());
        let server = thread::spawn(move || {
            let edge = ChannelConfig::new().trigger(Trigger::Edge);
            let event_loop = EventLoop::builder().serve(edge, || Echo)?;
            let (mut event_loop, runtime) = event_loop.with_runtime(task::RuntimeConfig::new())?;
            if api == "channel" {
                event_loop.context().listen(listener)?;
            } else {
                let listener = runtime.listen(listener)?;
                runtime.spawn(bareloop_sweep::serve_echo(runtime.clone(), listener, PATIENCE))?;
            }
            sender.send(event_loop.handle()).unwrap();
            event_loop.run()
        });
        expect(client, reply);
        receiver.recv().unwrap().stop();
        server.join().unwrap().unwrap();
    }
}

// Rule: no input is left behind when a read stops short of what the socket holds.
#[test]
fn a_read_that_stops_short_at_tcps_urgent_mark_leaves_nothing_behind() {
    let send = |address: Address| {
        let mut stream = connect(address.ip().unwrap());
        rustix::net::send(&stream, b"before!", SendFlags::OOB).unwrap();
        stream.write_all(b" after").unwrap();
        stream
    };
    echo_after(|_| "127.0.0.1:0".into(), send, b"before after");
}

// Rule: no input is left behind when a read stops short of what the socket holds.
#[test]
fn a_unix_read_that_stops_short_at_a_passed_descriptor_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let send = |address: Address| {
        let path = address.to_string().replacen("unix:", "", 1);
        let (mut stream, passed) =
            (UnixStream::connect(&path).unwrap(), tempfile::tempfile().unwrap());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (mut space, passed) = ([MaybeUninit::uninit(); 64], [passed.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(control.push(SendAncillaryMessage::ScmRights(&passed)));
        rustix::net::sendmsg(&stream, &[IoSlice::new(b"before")], &mut control, SendFlags::empty())
            .unwrap();
        stream.write_all(b" after").unwrap();
        stream
    };
    echo_after(|api| format!("unix:{}/{api}", folder.path().display()), send, b"before after");
}

#[test]
fn descriptors_are_non_blocking_and_close_on_exec() {
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let (client, mut selector) =
        (Stream::connect(listener.local_address().unwrap()).unwrap(), Selector::new().unwrap());
    selector.register(&listener, 0, Interest::READ, Trigger::Level).unwrap();
    selector.wait(&mut [Event::default()], None).unwrap();
    let (accepted, (reader, writer)) = (listener.accept().unwrap(), Pipe::pair().unwrap());
    let (duplicate, datagram) = (client.try_clone().unwrap(), Datagram::bind("[::1]:0").unwrap());
    let closes_on_exec =
        |fd| rustix::io::fcntl_getfd(fd).unwrap().contains(rustix::io::FdFlags::CLOEXEC);
    for fd in [
        listener.as_fd(),
        client.as_fd(),
        accepted.as_fd(),
        duplicate.as_fd(),
        datagram.as_fd(),
        reader.as_fd(),
        writer.as_fd(),
    ] {
        assert!(
            closes_on_exec(fd)
                && rustix::fs::fcntl_getfl(fd).unwrap().contains(rustix::fs::OFlags::NONBLOCK)
        );
    }
    assert!(
        closes_on_exec(selector.as_fd()) && rustix::net::sockopt::tcp_nodelay(&accepted).unwrap()
    );
}

#[test]
fn the_selector_watches_any_descriptor() {
    let ((reader, mut writer), mut selector) = (std::io::pipe().unwrap(), Selector::new().unwrap());
    selector.register(&reader, 4, Interest::READ, Trigger::Level).unwrap();
    writer.write_all(b"x").unwrap();
    assert_eq!(selector.wait(&mut [Event::default()], Some(PATIENCE)).unwrap()[0].token(), 4);
}

#[test]
fn a_handle_that_escapes_its_stack_memory_aborts_the_process() {
    const CONFIG: LoopConfig = LoopConfig::new().max_tasks(1).max_timers(1);
    if std::env::var_os("ESCAPE").is_some() {
        Memory::on_stack::<{ CONFIG.memory_size() }, _>(|memory| {
            EventLoop::builder().config(CONFIG).memory(memory).build().unwrap().handle()
        });
        return;
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output =
        child.args(["--nocapture", "escapes_its_stack"]).env("ESCAPE", "1").output().unwrap();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&output.status), Some(libc::SIGABRT));
    assert!(String::from_utf8_lossy(&output.stderr).contains("outlived its `Memory::on_stack`"));
}
