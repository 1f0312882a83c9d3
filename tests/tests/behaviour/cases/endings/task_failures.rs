//! Failures of a task that do not show in the poll in which its stream is dropped.

use std::future::pending;

use bareloop::task::yield_now;

use super::tasks::outcome_of;
use super::*;

async fn write_half_and_hang(stream: &mut AsyncStream<P>) {
    stream.write_all(HALF).await.unwrap();
    pending().await
}

async fn write_half_and_fail(mut stream: AsyncStream<P>) -> Result<()> {
    stream.write_all(HALF).await.and(Err(OOPS))
}

// Rule: a failure that comes later still resets.
#[test]
fn a_timeout_round_work_that_borrows_a_stream_and_has_written_resets_it() {
    let (end, _) = outcome_of(async |runtime, mut stream| {
        runtime.timeout(QUIET_PERIOD, write_half_and_hang(&mut stream)).await.unwrap_err();
        Ok::<_, Error>(())
    });
    let (end_of_nested, _) = outcome_of(async |runtime, mut stream| {
        let work = async {
            runtime.timeout(PATIENCE, stream.write_all(HALF)).await.unwrap().unwrap();
            pending::<()>().await;
        };
        runtime.remote().timeout(QUIET_PERIOD, work).await.unwrap_err();
        yield_now().await;
    });
    assert_eq!([end, end_of_nested], [RESET; 2]);
}

#[test]
fn a_task_deals_with_such_a_timeout_by_another_write_or_by_ending_the_output() {
    let by_a_write = outcome_of(async |runtime, mut stream| {
        runtime.timeout(QUIET_PERIOD, write_half_and_hang(&mut stream)).await.unwrap_err();
        stream.write_all(REST).await
    });
    let by_an_end = outcome_of(async |runtime, mut stream| {
        runtime.timeout(QUIET_PERIOD, write_half_and_hang(&mut stream)).await.unwrap_err();
        stream.shutdown_output()
    });
    assert_eq!([by_a_write, by_an_end], [(CLEAN, WHOLE.into()), (CLEAN, HALF.into())]);
}

#[test]
fn a_timeout_spares_a_stream_that_its_own_work_did_not_write_to() {
    let before = outcome_of(async |runtime, mut stream| {
        let session = async {
            runtime.timeout(PATIENCE, stream.write_all(WHOLE)).await??;
            runtime.timeout(QUIET_PERIOD, stream.read(&mut [0])).await.unwrap_err();
            Ok::<_, Error>(())
        };
        runtime.timeout(PATIENCE, session).await
    });
    let beside = outcome_of(async |runtime, mut stream| {
        let waiting = runtime.timeout(QUIET_PERIOD, pending::<()>());
        futures_lite::future::zip(waiting, runtime.timeout(PATIENCE, stream.write_all(WHOLE)))
            .await
            .1
    });
    assert_eq!([before, beside], [(); 2].map(|()| (CLEAN, WHOLE.into())));
}

// Rule: a failure that comes later still resets.
#[test]
fn a_task_that_fails_some_time_after_it_has_dropped_its_stream_resets_the_peer() {
    for delay in [Duration::ZERO, Duration::from_millis(1200)] {
        let (end, _) = outcome_of(async move |runtime, stream| {
            let outcome = write_half_and_fail(stream).await;
            runtime.sleep(delay).await.and(outcome)
        });
        assert_eq!(end, RESET, "after {delay:?}");
    }
}

#[test]
fn a_task_that_has_opened_the_stream_itself_resets_the_peer_if_it_fails_soon_after_the_drop() {
    let (mut rig, runtime, ..) = async_connection();
    let (near, far) = connection(&rig.platform);
    let main = async {
        let outcome = write_half_and_fail(runtime.adopt(near)?).await;
        yield_now().await;
        outcome
    };
    assert_eq!(rig.event_loop.block_on(main), Ok(Err(OOPS)));
    assert_eq!(rig.end_after_drop(&mut Peer::new(far)), RESET);
}

#[test]
fn a_task_that_serves_one_client_after_another_ends_each_stream_before_the_next() {
    let mut rig = Rig::of_loop(|builder, listener| {
        let (event_loop, runtime) =
            builder.build().unwrap().with_runtime(RuntimeConfig::new()).unwrap();
        let mut listener = runtime.listen(listener).unwrap();
        let serve = async move {
            while let Ok(mut stream) = listener.accept().await {
                stream.write_all(WHOLE).await?;
            }
            Ok::<_, Error>(())
        };
        runtime.spawn(serve).unwrap();
        event_loop
    });
    let start = rig.now();
    for _ in 0..5 {
        let mut peer = rig.dial();
        rig.assert_whole(&mut peer);
    }
    assert!(rig.now() - start < Duration::from_secs(4), "each end has waited for a verdict");
}

#[test]
fn a_task_that_drops_its_write_half_and_waits_for_the_answer_gets_it() {
    let (mut rig, runtime, stream, mut peer) = async_connection();
    let task = runtime.spawn(async move {
        let (mut input, mut output) = stream.split();
        output.write_all(WHOLE).await?;
        drop(output);
        input.read(&mut [0; 9]).await
    });
    rig.assert_whole(&mut peer);
    peer.stream.write(b"ok").unwrap();
    assert_eq!(rig.event_loop.block_on(task.unwrap()), Ok(Ok(Ok(2))));
}

#[test]
fn a_task_whose_error_lies_inside_an_ok_resets_its_peer() {
    let (of_ours, _) = outcome_of(async |runtime, stream| {
        runtime.timeout(PATIENCE, write_half_and_fail(stream)).await
    });
    let (of_any_type, _) = outcome_of(async |runtime, mut stream| {
        stream.write_all(HALF).await.unwrap();
        runtime.timeout(PATIENCE, async { Err::<u32, _>(String::from("oops")) }).await
    });
    let (of_no_timeout, _) =
        outcome_of(async |_, stream| Ok::<_, Error>(write_half_and_fail(stream).await));
    assert_eq!([of_ours, of_any_type, of_no_timeout], [RESET; 3]);
}

#[test]
fn an_error_inside_an_ok_is_reported() {
    let (mut rig, runtime, ..) = async_connection();
    runtime.spawn(runtime.timeout(PATIENCE, async { Err::<(), _>(OOPS) })).unwrap();
    rig.assert_idle();
    assert_eq!(rig.errors.get(), [(Activity::Task, ErrorKind::Other)]);
}

#[test]
fn a_connections_task_that_fails_resets_a_stream_that_it_has_left_to_a_writer() {
    for (fails, end) in [(true, RESET), (false, CLEAN)] {
        let outcome = outcome_of(async move |runtime, stream| {
            let (_input, mut output) = stream.split();
            let (producer, own) = (Rc::new(()), runtime.clone());
            let queue = Rc::downgrade(&producer);
            runtime.spawn(async move {
                while queue.upgrade().is_some() {
                    own.sleep(MILLISECOND).await?;
                }
                output.write_all(HALF).await
            })?;
            if fails { Err(OOPS) } else { Ok(()) }
        });
        assert_eq!(outcome.0, end);
    }
}

#[test]
fn a_shutdown_waits_for_a_task_that_sleeps_beside_a_read_but_not_for_an_idle_timeout() {
    for (pause, expected) in [(10 * QUIET_PERIOD, WHOLE), (10 * LONG_TIMEOUT, HALF)] {
        let (mut rig, runtime, mut stream, mut peer) = async_connection();
        let own = runtime.clone();
        let reply = async move {
            stream.write_all(HALF).await?;
            let departure = async { stream.read(&mut [0]).await.and(Err(OOPS)) };
            let departure = async { own.timeout(LONG_TIMEOUT / 2, departure).await? };
            futures_lite::future::or(departure, own.sleep(pause)).await?;
            stream.write_all(REST).await
        };
        runtime.spawn(reply).unwrap();
        rig.until(|_| peer.pump() >= HALF.len());
        rig.event_loop.handle().shutdown(MILLISECOND, LONG_TIMEOUT);
        assert_eq!((rig.end_of(&mut peer), &peer.received[..]), (CLEAN, expected));
    }
}
