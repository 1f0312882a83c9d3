//! Every sentence of every lesson, held to the scenario that the page opens.

use bareloop::sim::{Happening, SimConfig, Simulation};
use bareloop::{Interest, Observation, Selector, Trigger, WakerKind};
use bareloop_playground::lessons::LESSONS;

use super::claims::*;
use super::*;

fn times(run: &Run, words: &str) -> usize {
    told(run, words).len()
}

#[test]
fn every_experiment_names_its_lesson_and_its_code_and_has_runs_that_differ() {
    for lesson in LESSONS {
        let test = format!("Claims::of({:?})", lesson.id);
        let files = [include_str!("lessons.rs"), include_str!("network.rs")];
        assert!(files.iter().any(|file| file.contains(&test)), "{test}");
        for experiment in lesson.experiments {
            let scenario = scenario::read(experiment.file.as_bytes()).unwrap();
            let comparison = Comparison::of(&scenario).unwrap();
            assert_eq!(scenario.lesson, lesson.id);
            assert!(experiment.cursor_us < scenario.duration_us);
            assert!(comparison.first_difference().is_some(), "{}", scenario.title);
            assert!(experiment.code.iter().all(|place| place.line > 0), "{:?}", experiment.code);
            let rows = comparison.runs[0].metrics.rows();
            assert!(
                lesson.headlines.iter().all(|label| rows.iter().any(|row| row.label == *label))
            );
        }
    }
}

#[test]
fn threads_and_spinning_cost_more_than_one_loop() {
    let mut lesson = Claims::of("threads");
    let ([threads, one_loop], [spin, _]) = (lesson.runs(0), lesson.runs(1));
    let in_calls = |name| labelled(&one_loop, name).iter().map(|it| it.1.length()).sum::<u64>();
    lesson.says("A socket is idle nearly all", (in_calls("recv") + in_calls("send")) / 4 < 25_000);
    let all = [&threads, &spin, &one_loop];
    lesson.says("It can block a thread on each", all.iter().all(|run| run.metrics.answered == 12));
    lesson.says("The last is an event loop", one_loop.trace.threads() == ["loop"]);

    let handlers = labelled(&threads, "handler");
    let switches = labelled(&threads, "switch");
    let follows_its_switch = |(lane, handler): &(usize, Span)| {
        let last = switches.iter().rfind(|(_, switch)| switch.start < handler.start).unwrap();
        let since =
            handlers.iter().filter(|it| (last.1.start..handler.start).contains(&it.1.start));
        last.0 == *lane && since.count() == 0
    };
    lesson
        .says("every request in A needs a context switch", handlers.iter().all(follows_its_switch));
    lesson.says("B wakes once and serves all that is ready", one_loop.metrics.wakeups < 12);
    let is_extra = threads.trace.syscalls("epoll_wait") >= threads.trace.syscalls("recv");
    lesson.says("modelled as a wait and a read", is_extra);
    lesson.says("some extra syscalls", threads.metrics.syscalls > one_loop.metrics.syscalls);

    lesson.says("A never sleeps, so it never has to be woken", spin.metrics.wakeups == 0);
    let in_vain = times(&spin, "EAGAIN") as u64;
    lesson.says("nearly every call returns `EAGAIN`", in_vain * 10 > spin.metrics.syscalls * 9);
    let [idle, _] = lesson.runs_with(1, |file| file["workload"] = json!({}));
    lesson.says("burns the whole core", [spin, idle].iter().all(|it| it.metrics.cpu_ns == 500_000));
}

#[test]
fn an_edge_is_reported_once_so_the_handler_must_drain() {
    let mut lesson = Claims::of("edge");
    let ([edge, level], [once, draining]) = (lesson.runs(0), lesson.runs(1));
    let again = times(&level, "because it is level-triggered");
    lesson.says("reported for as long as it has bytes", again == 7);
    let reports = |run: &Run| results(run, "epoll_wait").iter().sum::<u64>() - 1;
    lesson.says("reported once, when they arrive", reports(&edge) == 1);
    lesson.says("64 KiB arrive together", times(&edge, "receives 65,536 bytes") == 1);
    lesson.says("reads 8 KiB for each report", results(&level, "recv") == [8192; 8]);

    lesson.says("A reads once", results(&edge, "recv") == [8192] && edge.metrics.stalled == 1);
    lesson.says("sleep on 56 KiB", times(&edge, "goes to sleep with 57,344 unread bytes") == 1);
    lesson.says(
        "B is told eight times, and answers",
        reports(&level) == 8 && level.metrics.answered == 1,
    );
    assert!(level.story().all(|(at, _)| level.state(at).stalls.is_empty()));
    let [nudged, _] =
        lesson.runs_with(0, |file| file["interventions"] = json!([{"at_ns": 60_000}]));
    lesson.says("buys A one more read", results(&nudged, "recv") == [8192; 2]);

    let drains = results(&draining, "recv") == [8192; 8] && times(&draining, "EAGAIN") == 1;
    lesson.says("B drains: it reads until the kernel says `EAGAIN`", drains);
    assert_eq!((once.metrics.answered, draining.metrics.answered), (0, 1));
    lesson.says("it needs only one report", reports(&draining) == 1);
}

/// For each task phase that its budget ended: how long the I/O before it took, and how long it did.
fn task_phases(run: &Run) -> Vec<(u128, u128)> {
    let (mut phases, mut io, mut is_spent) = (Vec::new(), 0, false);
    for record in run.trace.records() {
        match record.happening {
            Happening::Loop(Observation::IoPhase(took)) => {
                (io, is_spent) = (took.as_nanos(), false)
            }
            Happening::Loop(Observation::BudgetSpent(_)) => is_spent = true,
            Happening::Loop(Observation::TaskPhase(took)) if is_spent => {
                phases.push((io, took.as_nanos()))
            }
            _ => {}
        }
    }
    phases
}

#[test]
fn a_higher_io_ratio_trades_the_tasks_wait_for_the_clients() {
    let mut lesson = Claims::of("ratio");
    let ([ten, fifty], [unlimited, _], [seldom, often]) =
        (lesson.runs(0), lesson.runs(1), lesson.runs(2));
    // The clock is read after every four tasks.
    let gets = |run: &Run, factor: u128| {
        let is_within =
            |&(io, tasks): &(u128, u128)| (io * factor..=io * factor + 20_800).contains(&tasks);
        task_phases(run).iter().all(is_within)
            && task_phases(run).iter().any(|phase| phase.0 > 10_000)
    };
    let wait = |run: &Run| run.metrics.task_wait.percentile(99).unwrap();
    lesson.says("a flood of tasks can starve the sockets", held_up(&ten) == [0, 1, 2]);
    lesson.has_no_claim_in("`io_ratio` is I/O's share");
    lesson.says("At 50, tasks get as long as the I/O took", gets(&fifty, 1));
    let by_ratio = [10, 25, 30, 50, 60, 70, 80, 90, 99].map(|ratio| {
        let [run, _] = lesson.runs_with(0, |file| file["a"]["io_ratio"] = json!(ratio));
        run
    });
    let longest = by_ratio.each_ref().map(|run| task_phases(run).iter().map(|it| it.1).max());
    lesson.says("A higher ratio polls sooner", longest[..5].is_sorted_by(|a, b| a > b));
    let is_four_tasks = task_phases(&by_ratio[8]).iter().all(|phase| phase.1 == 20_800);
    lesson.says("never before the loop next reads the clock", is_four_tasks);
    let is_same = by_ratio[4..].iter().all(|run| run.hash() == by_ratio[8].hash());
    lesson
        .says("60 to 99 give one and the same run", is_same && fifty.hash() != by_ratio[8].hash());
    let median = |run: &Run| run.metrics.latency.percentile(50).unwrap();
    let quarter = &by_ratio[1];
    let is_worst = (1..100).all(|ratio| {
        let [run, _] = lesson.runs_with(0, |file| file["a"]["io_ratio"] = json!(ratio));
        median(&run) <= median(quarter)
    });
    lesson.says(
        "The median is better in A, and worst near 25",
        median(&ten) < median(&fifty) && is_worst,
    );
    let slowed =
        |run: &Run| labelled(run, "answered").iter().filter(|it| it.1.length() > 100_000).count();
    let is_spread = task_phases(quarter).len() > task_phases(&ten).len();
    lesson.says("get in the way of more requests", is_spread && slowed(quarter) > slowed(&ten));

    lesson.says(
        "200 tasks arrive",
        [&ten, &fifty].iter().all(|run| run.metrics.task_wait.count == 200),
    );
    lesson.says("nine times as long as its I/O took", gets(&ten, 9));
    lesson.says("its slowest requests are far quicker", 4 * p99(&fifty) < p99(&ten));
    lesson.says("the tasks finish later", wait(&fifty) > wait(&ten));

    let longest_phase = |run: &Run| task_phases(run).iter().map(|phase| phase.1).max();
    let in_a_row = |run: &Run| {
        let (tasks, polls) = (told(run, "runs a task"), told(run, "goes back to I/O"));
        let last = polls.last().unwrap();
        tasks.iter().filter(|at| *at > last).count()
    };
    assert!(longest_phase(&unlimited).is_some());
    lesson.says("turns the limit off", in_a_row(&unlimited) > 140);
    lesson.says("A runs its whole queue while the clients wait", held_up(&unlimited) == [0, 1, 2]);
    lesson.says("twice as long as at 10", p99(&unlimited) / p99(&ten) == 2);

    let first_break = told(&seldom, "goes back to I/O")[0];
    let before = told(&seldom, "runs a task").iter().filter(|at| **at < first_break).count();
    lesson.says("noticed only when the loop reads the clock", p99(&seldom) > 3 * p99(&often));
    lesson.says(
        "so it runs 64 however short the I/O was",
        before == 64 && task_phases(&seldom)[0].0 < 20_000,
    );
}

#[test]
fn blocking_is_late_by_a_switch_and_busy_waiting_costs_a_core() {
    let mut lesson = Claims::of("timers");
    let [block, busy] = lesson.runs(0);
    let [kqueue, _] = lesson.runs_with(0, |file| file["a"]["backend"] = json!("kqueue"));
    let sleeps = [&block, &busy].map(|run| times(run, "so it sleeps") > 0);
    lesson.says("block in the kernel or poll without a pause", sleeps == [true, false]);
    let has_one_thread = [&block, &busy].iter().all(|run| run.trace.threads().len() == 1);
    lesson.says("Timers need no thread", has_one_thread && block.metrics.timer_delay.count == 3);
    lesson.says("with a timerfd under epoll", times(&block, "sets its timerfd") > 0);
    let is_by_timeout =
        times(&kqueue, "timerfd") == 0 && times(&kqueue, "its deadline has come") > 0;
    lesson.says("as the timeout of `kevent`", is_by_timeout);

    let woken = ["its deadline has come", "bytes to read"].map(|why| times(&block, why) > 0);
    lesson.says("until a socket or its deadline wakes it", woken == [true; 2]);
    let switches = labelled(&block, "switch");
    let has_switch = |at: &u64| {
        switches.iter().any(|it| it.1.start.abs_diff(*at) < 9 && it.1.length() == 10_000)
    };
    lesson.says(
        "late by a context switch each time",
        told(&block, "is woken").iter().all(has_switch),
    );
    let late = |run: &Run| run.metrics.timer_delay.percentile(100).unwrap();
    lesson.says("so it is quicker", p99(&busy) < p99(&block) && late(&busy) < late(&block));
    lesson.says("pays with a whole core", busy.metrics.cpu_ns == 560_000);
}

#[test]
fn the_gate_writes_one_wake_for_a_burst() {
    let mut lesson = Claims::of("wakeups");
    let ([every, gate], [pipe, eventfd]) = (lesson.runs(0), lesson.runs(1));
    let woken = times(&gate, "is woken from its wait by");
    lesson.says("that takes a syscall", woken == 3 && gate.trace.syscalls("write") == 3);
    lesson.says("says whether the loop is asleep", ever_shows(&gate, r#"["gate","asleep"]"#));
    lesson
        .says("Only the first post of a sleep", times(&gate, "posts a task with no syscall") == 21);

    assert_eq!((every.metrics.task_wait.count, gate.metrics.task_wait.count), (24, 24));
    lesson.says("writes a wake for all 24 posts", every.metrics.wake_calls == 24);
    lesson.says("one for each of the three bursts", gate.metrics.wake_calls == 3);
    lesson.says("Watch the gate under Threads", ever_shows(&gate, "wake written"));

    let emptied = times(&pipe, "empties the wake pipe");
    lesson.says("read it empty each time", emptied == 3 && pipe.metrics.wake_calls == 3);
    let state = json!(eventfd.state(0));
    let is_edge = |row: &Value| row["what"] == "eventfd" && row["trigger"] == "edge";
    lesson.says("is edge-triggered", state["descriptors"].as_array().unwrap().iter().any(is_edge));
    lesson.says("is never read", eventfd.trace.syscalls("read") == 0);
}

#[test]
fn close_overtakes_write_on_a_shared_queue() {
    let mut lesson = Claims::of("order");
    let [shared, own] = lesson.runs(0);
    let [apart, in_line] = [&shared, &own].map(|run| labelled(run, "E"));
    let names: Vec<_> = apart.iter().map(|(_, span)| &span.label).collect();
    lesson.says(
        "A request is four events",
        names == ["E1 decode", "E2 handle", "E3 write", "E4 close"],
    );
    let end_in_order = [&apart, &in_line].map(|events| events.is_sorted_by_key(|it| it.1.end));
    lesson.says("only a single thread finishes them in order", end_in_order == [false, true]);
    lesson.says("a channel lives on one loop", in_line.iter().all(|it| it.0 == in_line[0].0));

    let threads: std::collections::BTreeSet<_> = apart.iter().map(|it| it.0).collect();
    lesson.says("three threads share a queue", threads.len() == 3);
    lesson.says("close finishes while the long write is still", apart[3].1.end < apart[2].1.end);
    lesson.says("the client loses its reply", shared.metrics.lost == 1);
    let is_serial = in_line.is_sorted_by(|a, b| a.1.end <= b.1.start);
    lesson.says("one after the other", is_serial && own.metrics.answered == 1);
}

#[test]
fn a_slow_handler_holds_up_only_its_own_loop() {
    let mut lesson = Claims::of("workers");
    let ([one, three], [stop, graceful]) = (lesson.runs(0), lesson.runs(1));
    let homes: Vec<_> = (0..6).map(|client| owners(&three, client)).collect();
    let accepts = times(&three, "`boss` accepts") == 6;
    lesson.says(
        "deals each connection to a worker loop for good",
        accepts && homes.iter().all(|all| all.len() == 1 && all[0].starts_with("worker")),
    );
    lesson.says("of its own loop, and no other", held_up(&three) == [0, 3]);
    let [quick, _] =
        lesson.runs_with(0, |file| file["workload"]["clients"][0]["work_us"] = json!(10));
    lesson.says("Client 0 has the slow one", held_up(&quick).is_empty());

    lesson.says("all the clients queue behind client 0", held_up(&one) == [0, 1, 2, 3, 4, 5]);
    let on_first: Vec<_> = homes.iter().map(|all| all == &["worker-0"]).collect();
    lesson.says("it shares worker 0", on_first == [true, false, false, true, false, false]);

    let told_at = told(&stop, "tells the loops to end")[0];
    lesson.says("At 400 µs the server is told", (400_000..410_000).contains(&told_at));
    lesson.says("cuts its clients off", stop.metrics.lost == 3);
    lesson.says("B stops accepting", times(&graceful, "`boss` closes the listener") == 1);
    lesson.says("serves on", (graceful.metrics.answered, graceful.metrics.lost) == (14, 0));
    let last_reply = told(&graceful, "has its whole reply").pop().unwrap();
    let closes = told(&graceful, "sees the server close");
    lesson.says("once it has been quiet", closes.len() == 3 && closes[2] >= last_reply + 190_000);
}

#[test]
fn the_token_visits_every_thread_and_has_one_holder() {
    let mut lesson = Claims::of("leader");
    let [port, one_loop] = lesson.runs(0);
    lesson.has_no_claim_in("Readiness tells you");
    lesson.has_no_claim_in("Completion tells you");
    let story: Vec<_> = port.story().map(|(_, sentence)| sentence).collect();
    let mut leader = "";
    for sentence in &story {
        let thread = sentence.split('`').nth(1).unwrap_or("");
        if sentence.contains("takes the token") {
            assert_eq!(std::mem::replace(&mut leader, thread), "");
        } else if sentence.contains("puts the token back") {
            assert_eq!(std::mem::take(&mut leader), thread);
        } else if sentence.contains("`epoll_wait`") {
            lesson.says("the thread with the token ◆ polls", thread == leader);
        }
    }
    let serves_itself = |thread: &String| {
        let own: Vec<_> =
            story.iter().filter(|it| it.starts_with(&format!("`{thread}`"))).collect();
        let is_next =
            |steps: &[&String]| steps[0].contains("token back") && steps[2].contains("reads");
        own.windows(3).any(is_next)
    };
    lesson.says("serves that event itself", port.trace.threads().iter().any(serves_itself));

    let leads = |thread: &String| times(&port, &format!("`{thread}` takes the token")) > 0;
    lesson.says("from thread to thread", port.trace.threads().iter().all(leads));
    let overlap = labelled(&port, "handler").windows(2).any(|it| it[1].1.start < it[0].1.end);
    lesson.says("Handlers run side by side", overlap && p99(&port) < p99(&one_loop));
    lesson.says("The price is more wakeups", port.metrics.wakeups > one_loop.metrics.wakeups);
}

#[test]
fn a_file_read_on_the_loop_holds_up_every_client() {
    let mut lesson = Claims::of("files");
    let [on_loop, on_pool] = lesson.runs(0);
    let kernel = Simulation::new(SimConfig::new()).platform();
    let selector = Selector::new_with(kernel.clone(), WakerKind::Native).unwrap();
    let watched =
        selector.register(&kernel.open_file([0]).unwrap(), 0, Interest::READ, Trigger::Level);
    lesson.says("epoll refuses to watch it", watched.is_err());
    let reads = labelled(&on_loop, "pread");
    lesson.says("blocks until the disk answers", reads[0].1.length() == 501_000);
    lesson.says("Client 0 asks for a file here", reads.len() == 1 && held_up(&on_pool) == [0]);

    lesson.says("every client waits for the disk", held_up(&on_loop) == [0, 1, 2]);
    let steps =
        ["`pool-0` reads a file", "posts the result to the loop"].map(|it| times(&on_pool, it));
    lesson.says("gives the read to a pool thread", steps == [1, 1]);
}

#[test]
fn watermarks_bound_the_queue_and_a_listener_closes_after_the_last_byte() {
    let mut lesson = Claims::of("backpressure");
    let ([at_once, watermarks], [abort, listener]) = (lesson.runs(0), lesson.runs(1));
    lesson.says("`write` only queues", times(&at_once, "stay queued") > 0);
    let stall = &at_once.state(350_000).stalls[0];
    lesson.says(
        "the kernel's buffers fill",
        stall.kernel.contains("32,768 bytes in its send buffer"),
    );
    let crossings = times(&watermarks, "crossed a watermark");
    lesson.says(
        "Above the high watermark",
        crossings > 2 && !watermarks.state(350_000).stalls[0].is_stuck,
    );
    let sent = |run: &Run| results(run, "send").iter().chain(&results(run, "sendmsg")).sum::<u64>();
    lesson.says("asks for 400 kB", sent(&watermarks) == 400_000);

    lesson.says("holds most of it", at_once.metrics.peak_queued_bytes > 300_000);
    let peak = watermarks.metrics.peak_queued_bytes;
    lesson.says("only while the channel is writable", peak <= 65_536 + 8192);
    lesson.says("The reply takes as long", p99(&at_once) == p99(&watermarks) && peak > 65_536);

    lesson.says("the reply is cut", sent(&abort) < 400_000 && abort.metrics.lost == 1);
    let (heard, last_send) =
        (told(&listener, "a listener waited for")[0], told(&listener, "` writes").pop());
    lesson.says(
        "once the kernel has the last byte",
        Some(heard) > last_send && listener.metrics.answered == 1,
    );
}

#[test]
fn only_the_stalled_peer_that_others_wait_for_is_cut() {
    let mut lesson = Claims::of("stalled");
    let ([patient, strict], [at_once, watermarks]) = (lesson.runs(0), lesson.runs(1));
    let waits = told(&patient, "waits for room in the output pool");
    lesson.says("in one pool", patient.metrics.peak_queued_bytes > 1 << 20 && !waits.is_empty());
    lesson.says(
        "So that no write fails",
        times(&patient, "error") == 0 && held_up(&patient) == [0, 1, 2, 3],
    );
    let full = patient.metrics.peak_queued_bytes * 100 / (2 << 20);
    lesson.says("work waits when it is about half full", (50..60).contains(&full));
    let [roomy, _] = lesson.runs_with(1, |file| file["a"]["output_pool_bytes"] = json!(4 << 20));
    lesson.says("cut only while work waits", roomy.metrics.peers_cut == 0);
    let cut = told(&strict, "because it has stalled");
    lesson.says(
        "taken nothing for `stall_timeout`",
        cut.len() == 1 && cut[0] >= waits[0] + 1_000_000,
    );
    lesson.says("Clients 0 and 1 ask for large replies", held_up(&watermarks) == [0, 1]);

    let [by_default, _] = lesson.runs_with(0, |file| {
        file["a"].as_object_mut().unwrap().remove("stall_timeout_ms");
    });
    let (open, unsent) = (patient.metrics.in_flight, patient.metrics.not_sent);
    lesson.says("clients 2 and 3 wait", (patient.metrics.peers_cut, open) == (0, 4) && unsent > 0);
    let last = json!(strict.state(2_800_000))["descriptors"].to_string();
    let answers = told(&strict, "has its whole reply");
    let is_early = |at: &u64| (waits[0]..=cut[0]).contains(at);
    lesson.says("only then are they answered", !answers.iter().any(is_early));
    lesson.says("the default timeout of 30 s", patient.hash() == by_default.hash());
    lesson.says("B cuts client 0", !last.contains("client 0") && strict.metrics.answered == 12);
    assert_eq!(labelled(&strict, "lost").iter().map(|it| it.0).collect::<Vec<_>>(), [1]);
    assert!(patient.state(1_000_000).stalls[0].belief.contains("room for a reply"));
    lesson.says("so it stays", last.contains("client 1"));

    lesson.says("Both have a timeout of 1 ms", at_once.hash() == strict.hash());
    lesson.says("its pool never runs short", times(&watermarks, "output pool") == 0);
    let (answered, cuts) = (watermarks.metrics.answered, watermarks.metrics.peers_cut);
    lesson.says("Nobody else waits, and nobody is cut", (answered, cuts) == (12, 0));
}

#[test]
fn a_cut_stream_ends_in_a_reset_unless_the_handler_says_that_it_is_whole() {
    let mut lesson = Claims::of("endings");
    let ([stop, graceful], [closes, fails]) = (lesson.runs(0), lesson.runs(1));
    let ending = |run: &Run| {
        ["sees a reset", "sees a clean end", "sees the server close"].map(|it| times(run, it))
    };
    lesson.has_no_claim_in("ends cleanly, or with a reset");
    let halves = [&closes, &fails].map(|run| results(run, "send"));
    lesson.says("has only that to tell it", halves[0] == halves[1]);
    let [idle, _] = lesson.runs_with(0, |file| file["workload"]["shutdown_at_us"] = json!(1000));
    lesson.says("or a shutdown found it idle", ending(&idle) == [0, 0, 1]);
    lesson.says("Any other end is a reset", ending(&stop) == ending(&fails));

    let told_at = told(&graceful, "tells the loops to end")[0];
    let (writes, whole) =
        (told(&graceful, "bytes to client 0"), told(&graceful, "has its whole reply"));
    lesson.says("in the middle of a long reply", writes[0] < told_at && told_at < whole[0]);
    lesson.says(
        "A stops at once, and its client sees a reset",
        ending(&stop) == [1, 0, 0] && stop.metrics.lost == 1,
    );
    lesson.says(
        "B finishes the reply first",
        ending(&graceful) == [0, 0, 1] && graceful.metrics.answered == 1,
    );

    lesson.says("halfway through its reply", halves[0] == [8000]);
    lesson.says(
        "ends like a whole one",
        ending(&closes) == [0, 1, 0] && closes.metrics.lost_cleanly == 1,
    );
    lesson.says(
        "B passes the error on",
        times(&fails, "reports an error") == 1 && fails.metrics.lost_cleanly == 0,
    );
}

#[test]
fn kqueue_makes_the_same_transfers_with_no_call_for_changes_or_timers() {
    let mut lesson = Claims::of("pollers");
    let [epoll, kqueue] = lesson.runs(0);
    let served = |run: &Run| {
        [run.metrics.answered, run.metrics.task_wait.count, run.metrics.timer_delay.count]
    };
    lesson.says(
        "a client, a task and a timer",
        served(&epoll) == [2, 1, 1] && served(&kqueue) == [2, 1, 1],
    );
    let calls =
        |run: &Run| ["epoll_ctl", "write", "timerfd_settime"].map(|it| run.trace.syscalls(it) > 0);
    lesson.says("epoll needs a call for each change", calls(&epoll) == [true; 3]);
    let triggers = kqueue.trace.syscalls("kevent TRIGGER");
    lesson.says("all of that with `kevent`", calls(&kqueue) == [false; 3] && triggers == 1);

    lesson.has_no_claim_in("Read the two syscall logs");
    let transfers = |run: &Run| ["recv", "send"].map(|name| results(run, name));
    lesson.says("calls are the same", transfers(&epoll) == transfers(&kqueue));
    lesson.says("ride on the next wait", kqueue.trace.syscalls("kevent +changes") > 0);
    let [a, b] = [&epoll, &kqueue].map(|run| run.trace.syscalls("setsockopt"));
    lesson.says(
        "the totals are close",
        a < b && epoll.metrics.syscalls.abs_diff(kqueue.metrics.syscalls) <= 2,
    );
}

#[test]
fn the_sandbox_gives_both_runs_one_workload() {
    let mut lesson = Claims::of("sandbox");
    lesson.has_no_claim_in("Every setting");
    let [a, b] = lesson.runs_with(0, |file| file["b"] = file["a"].clone());
    lesson.says("Both runs get the same clients", a.hash() == b.hash());
    let [dear, _] = lesson.runs_with(0, |file| file["machine"] = json!({"syscall_ns": 2000}));
    lesson.says("Costs are those under Machine", dear.metrics.cpu_ns > a.metrics.cpu_ns);
}
