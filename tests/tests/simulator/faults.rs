use std::sync::mpsc;

use super::*;

/// Adds up four-byte numbers. Its planted bug is to take each read for whole numbers.
struct Adder(u32);

impl Handler for Adder {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        for number in bytes.as_chunks().0 {
            self.0 += u32::from_be_bytes(*number);
            channel.write(&self.0.to_be_bytes())?;
        }
        Ok(())
    }
}

fn adder_test(sim: &mut Simulation) -> Result<(), Failure> {
    let mut script = Script::connect(sim.serve(ChannelConfig::new(), || Adder(0))?);
    for count in 1..=40u32 {
        script = script.send(1u32.to_be_bytes()).expect(count.to_be_bytes());
    }
    sim.client(script.close());
    sim.run()
}

#[test]
fn a_planted_partial_read_bug_is_found_shrunk_and_replayed() {
    assert_eq!(sweep(SimConfig::new(), 0..20, adder_test), Ok(()), "without faults the bug hides");

    let config = SimConfig::new().faults(Faults::all().one_in(FaultKind::ShortRead, 200));
    let found = sweep(config.clone(), 0..100, adder_test).unwrap_err();
    assert!(found.original_faults > 5, "{found}");
    assert!(matches!(found.faults[..], [Fault { kind: FaultKind::ShortRead, .. }]), "{found}");

    let printed = found.to_string();
    let line = printed.split('"').nth_back(1).unwrap();
    let mut replay = Simulation::new(config.replay(line).unwrap());
    assert_eq!(adder_test(&mut replay), Err(found.failure));
    assert_eq!(replay.faults(), found.faults);
}

#[test]
fn a_sweep_catches_an_assertion_and_shrinks_to_the_faults_that_it_needs() {
    let found = sweep(faulty(Backend::Epoll), 0..50, |sim| {
        echo_workload(sim)?;
        let count = sim.faults().iter().filter(|fault| fault.kind == FaultKind::Interrupt).count();
        assert!(count < 2, "interrupted {count} times");
        Ok(())
    })
    .unwrap_err();
    assert_eq!(
        (found.failure.kind(), found.failure.to_string()),
        (FailureKind::Panic, "interrupted 2 times".into())
    );
    assert!(found.faults.len() < 6 && found.faults.len() < found.original_faults, "{found}");
}

#[test]
fn a_malformed_replay_line_is_refused() {
    for line in ["", "short-read#3=2", "7 short-read", "7 long-read#3=2", "7 reset#x=1"] {
        assert_eq!(
            SimConfig::new().replay(line).unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{line}"
        );
    }
}

#[test]
fn one_seed_gives_one_trace_and_another_seed_another() {
    let trace = |seed| {
        let mut sim = Simulation::new(faulty(Backend::Kqueue).seed(seed));
        echo_workload(&mut sim).unwrap();
        sim.trace()
    };
    assert_eq!(trace(3), trace(3));
    assert_ne!(trace(3).hash(), trace(4).hash());
}

#[test]
fn the_workloads_random_stream_is_untouched_by_faults_and_settings() {
    let draws = [SimConfig::new(), faulty(Backend::Kqueue).cores(1)].map(|config| {
        let mut sim = Simulation::new(config.seed(9));
        echo_workload(&mut sim).unwrap();
        sim.random().next_u64()
    });
    assert_eq!(draws[0], draws[1]);
}

#[test]
fn thread_order_faults_change_who_wins_a_race() {
    let winner = |config: SimConfig| {
        let (mut sim, order) = (Simulation::new(config), Rc::new(RefCell::new(Vec::new())));
        for name in ["a", "b"] {
            let (order, mut steps) = (order.clone(), 0..5);
            sim.spawn(name, move || {
                Ok(steps
                    .next()
                    .map(|_| Pause::Sleep(MICROSECOND))
                    .unwrap_or_else(|| (order.borrow_mut().push(name), Pause::Done).1))
            });
        }
        sim.run().unwrap();
        order.take()[0]
    };
    let shuffled = SimConfig::new().faults(Faults::none().one_in(FaultKind::ThreadOrder, 3));
    assert!((0..20).all(|seed| winner(SimConfig::new().seed(seed)) == "a"));
    assert!((0..20).any(|seed| winner(shuffled.clone().seed(seed)) == "b"));
}

#[test]
fn at_the_descriptor_limit_others_are_served_and_accepting_resumes_by_itself() {
    for backend in BACKENDS {
        let mut sim = on(backend);
        let (kernel, address) = (sim.platform(), sim.serve(ChannelConfig::new(), || Echo).unwrap());
        kernel.set_descriptor_limit(3 + kernel.open_descriptors() as u32 + 1);
        let served =
            sim.client(Script::connect(address).sleep(5000 * MILLISECOND).send("a").expect("a"));
        let waiting = sim.client(Script::connect_after(MILLISECOND, address).send("b").expect("b"));
        sim.run_for(10_000 * MILLISECOND).unwrap();
        assert!(sim[served].is_finished() && !sim[waiting].is_finished());
        assert!(sim.trace().syscalls("accept") < 20, "the retries back off");
        assert_eq!(sim.trace().to_string().matches("Failed(Accept").count(), 1);
        kernel.set_descriptor_limit(100);
        sim.run().unwrap();
    }
}

#[test]
fn a_send_that_lacks_kernel_memory_is_retried_later_without_spinning() {
    for (backend, trigger) in BACKENDS
        .into_iter()
        .flat_map(|backend| [(backend, Trigger::Edge), (backend, Trigger::Level)])
    {
        let mut sim = on(backend);
        let address = sim.serve(ChannelConfig::new().trigger(trigger), || Echo).unwrap();
        (0..5).for_each(|_| sim.platform().inject(FaultKind::NoBuffers));
        let client = sim.client(Script::connect(address).send("hi").expect("hi"));
        sim.run().unwrap();
        assert!(sim[client].latencies()[0] > 30 * MILLISECOND && sim.trace().syscalls("send") == 6);
    }
}

#[test]
fn interrupted_waits_do_not_move_a_deadline() {
    for backend in BACKENDS {
        let mut sim = Simulation::new(
            SimConfig::new()
                .backend(backend)
                .faults(Faults::none().one_in(FaultKind::Interrupt, 2)),
        );
        let handle = sim.spawn_loop("loop", sim.builder().build().unwrap());
        handle.schedule_at_fixed_rate(Duration::ZERO, 10 * MILLISECOND, |_| ()).unwrap();
        sim.run_for(205 * MILLISECOND).unwrap();
        assert!(sim.faults().len() > 5);
        assert_eq!(sim.trace().to_string().matches("Finished(Timer)").count(), 21);
    }
}

// Rule: a writable event alone is not taken to mean that a connect has succeeded.
#[test]
fn a_spurious_writable_event_is_not_taken_for_a_connection() {
    for backend in BACKENDS {
        let sim = on(backend);
        let ((_listener, address), kernel) = (listen(&sim), sim.platform());
        let mut selector = Selector::new_with(kernel.clone(), WakerKind::Native).unwrap();
        let stream = Stream::connect_with(&kernel, address, SocketOptions::new()).unwrap();
        selector.register(&stream, 0, Interest::WRITE, Trigger::Edge).unwrap();
        kernel.inject(FaultKind::SpuriousReadiness);
        for connected in [false, true] {
            assert!(selector.wait(&mut [Event::default()], None).unwrap()[0].is_writable());
            assert_eq!(stream.is_connected(), Ok(connected));
        }
    }
}

#[test]
fn shortages_that_are_far_apart_each_delay_an_async_write_briefly_and_are_each_reported() {
    let mut sim = on(Backend::Epoll);
    let (kernel, address) = (sim.platform(), sim.serve(ChannelConfig::new(), || Echo).unwrap());
    let config = bareloop::task::RuntimeConfig::new();
    let (mut event_loop, runtime) = sim.builder().build().unwrap().with_runtime(config).unwrap();
    let ((report, reports), (delay, delays)) = (mpsc::channel(), mpsc::channel());
    event_loop.on_error(move |_, error| report.send(error).unwrap());
    let inner = runtime.clone();
    let write = async move {
        let mut stream = inner.connect(address).await.unwrap();
        for _ in 0..4 {
            inner.sleep(Duration::from_secs(1)).await.unwrap();
            kernel.inject(FaultKind::NoBuffers);
            let start = inner.now();
            stream.write_all(b"x").await.unwrap();
            delay.send((inner.now() - start).as_millis()).unwrap();
        }
    };
    runtime.spawn(write).unwrap();
    sim.spawn_loop("client", event_loop);
    sim.run_for(Duration::from_secs(10)).unwrap();
    assert_eq!(delays.try_iter().collect::<Vec<_>>(), [10; 4]);
    assert_eq!(reports.try_iter().count(), 4);
}
