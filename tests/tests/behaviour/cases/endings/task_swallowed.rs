//! Failures of the runtime's own calls, which a task catches and only logs.

use std::future::pending;

use super::tasks::outcome_of;
use super::*;

/// The ways for the work behind a reply to fail.
#[derive(Clone, Copy, Debug)]
enum Failure {
    Connect,
    Upstream,
    SilentUpstream,
    Helper,
    Job,
}

const ALL: [Failure; 5] = {
    use Failure::*;
    [Connect, Upstream, SilentUpstream, Helper, Job]
};

/// The outcome of a task that writes half a reply, meets `failure`, and then calls `go_on`.
fn outcome_after(failure: Failure, go_on: impl AsyncFnOnce(&mut AsyncStream<P>) + 'static) -> End {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let listener = Listener::bind_with(&rig.platform, "127.0.0.1:0", SMALL).unwrap();
    let (address, own, pool) =
        (listener.local_address().unwrap(), runtime.clone(), SlowPool::new(&rig.platform));
    let fail = async move || -> Result<()> {
        match failure {
            Failure::Connect => own.connect((drop(listener), address).1).await.map(drop),
            Failure::Upstream => {
                let mut upstream = own.connect(address).await?;
                own.listen(listener)?.accept().await?.abort();
                upstream.read(&mut [0]).await.map(drop)
            }
            Failure::SilentUpstream => {
                let mut upstream = own.connect(address).await?;
                own.timeout(QUIET_PERIOD, upstream.read(&mut [0])).await?.map(drop)
            }
            Failure::Helper => own.spawn(async { Err(OOPS) })?.await?,
            Failure::Job => (pool.0.shutdown(), pool.0.call(|| Ok(()))).1.await,
        }
    };
    let serve = async move {
        stream.write_all(HALF).await.unwrap();
        fail().await.unwrap_err();
        go_on(&mut stream).await;
    };
    runtime.spawn(serve).unwrap();
    rig.end_of(&mut peer)
}

#[test]
fn a_task_that_only_logs_a_failure_resets_its_peer() {
    for failure in ALL {
        assert_eq!(outcome_after(failure, async |_| ()), RESET, "{failure:?}");
        let later = outcome_after(failure, async |_| bareloop::task::yield_now().await);
        assert_eq!(later, RESET, "{failure:?}");
    }
}

#[test]
fn a_task_deals_with_a_failure_by_another_write_or_by_ending_the_output() {
    for failure in ALL {
        let by_a_write = outcome_after(failure, async |it| it.write_all(REST).await.unwrap());
        let by_an_end = outcome_after(failure, async |it| it.shutdown_output().unwrap());
        assert_eq!([by_a_write, by_an_end], [CLEAN; 2], "{failure:?}");
    }
}

#[test]
fn a_failure_spares_a_stream_that_was_dropped_before_it() {
    let outcome = outcome_of(async |runtime, mut stream| {
        let helper = runtime.spawn(async { Err::<(), _>(OOPS) }).unwrap();
        bareloop::task::yield_now().await;
        stream.write_all(WHOLE).await.unwrap();
        drop(stream);
        helper.await.unwrap().unwrap_err();
    });
    assert_eq!(outcome, (CLEAN, WHOLE.into()));
}

#[test]
fn one_clients_reset_spares_the_others_that_its_task_serves() {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let (near, far) = connection(&rig.platform);
    let mut other = runtime.adopt(near).unwrap();
    Peer::new(far).reset();
    let serve = async move {
        stream.write_all(WHOLE).await.unwrap();
        other.read(&mut [0]).await.unwrap_err();
    };
    runtime.spawn(serve).unwrap();
    rig.assert_whole(&mut peer);
}

#[test]
fn a_stream_whose_task_was_refused_is_reset() {
    for is_in_task in [true, false] {
        let (mut rig, runtime, stream, mut peer) = async_connection();
        let own = runtime.clone();
        let hand_over = move || {
            while own.spawn(pending::<()>()).is_ok() {}
            drop(own.spawn(async move { drop(stream) }).unwrap_err());
        };
        if is_in_task {
            _ = runtime.spawn(async { hand_over() })
        } else {
            hand_over()
        }
        assert_eq!(rig.end_of(&mut peer), RESET);
    }
}

#[test]
fn a_shutdown_waits_for_a_task_that_awaits_a_job_beside_a_read() {
    let (mut rig, runtime, mut stream, mut peer) = async_connection();
    let pool = SlowPool::new(&rig.platform);
    let job = pool.0.run(pool.work()).flat();
    let reply = async move {
        stream.write_all(HALF).await?;
        let departure = async { stream.read(&mut [0]).await.and(Err(OOPS)) };
        futures_lite::future::or(departure, job).await?;
        stream.write_all(REST).await
    };
    runtime.spawn(reply).unwrap();
    rig.until(|_| peer.pump() >= HALF.len());
    rig.assert_shutdown_waits_for(&mut peer);
    pool.finish();
    rig.assert_whole(&mut peer);
}
