//! Operations and jobs as futures, whose wakers are called from other threads.

use std::io::Write;

use bareloop::task::block_on;

use super::sockets::{pair, port};
use super::*;

#[test]
fn a_task_reads_a_file_and_writes_it_to_a_ports_socket() {
    let (port, pool) = (port(2), Pool::global().unwrap());
    let ((near, far), file) = (pair(&port), tempfile::NamedTempFile::new().unwrap());
    let path = file.path().to_owned();
    let copied = block_on(async |_| {
        let file = pool.open(path, Access::Update).await??;
        file.write_at(pool.run(|| pattern(0, 5000)).await??, 0).await?.result?;
        let read = file.read_at(vec![0; file.size().await?? as usize], 0).await?;
        let count = near.write_all(read.buffer).await?.count;
        near.close();
        assert_eq!(near.write("late").await.unwrap_err().into_inner(), "late");
        Ok(count)
    });
    assert_eq!(copied, Ok(5000));
    bareloop_tests::client::expect(far, &pattern(0, 5000));
}

#[test]
fn a_dropped_operation_frees_its_buffer_and_its_places_at_once() {
    let port = Port::new(PortConfig::new().max_futures(1)).unwrap();
    let ((near, mut far), held) = (pair(&port), Arc::<[u8]>::from(vec![0; 64 << 20]));
    let read = block_on(async |runtime| {
        for _ in 0..1000 {
            let waited = runtime.timeout(Duration::ZERO, near.read([0; 4])).await;
            assert_eq!(kind(waited), Some(ErrorKind::TimedOut));
        }
        drop(near.write_all(held.clone()).future()?);
        assert_eq!(Arc::strong_count(&held), 1);
        far.write_all(b"kept").unwrap();
        Ok(near.read_exact([0; 4]).await?.buffer)
    });
    assert_eq!(read, Ok(*b"kept"));
}

#[test]
fn a_dropped_job_never_runs_unless_it_has_begun() {
    let pool = Pool::new(PoolConfig::new().threads(1).max_jobs(2)).unwrap();
    let ((begin, begun), (release, released)) = (mpsc::channel(), mpsc::channel());
    let mut running = pool.run(move || begin.send(()).map(|()| released.recv())).future().unwrap();
    begun.recv().unwrap();
    let runs = Arc::new(Mutex::new(0));
    for _ in 0..1000 {
        let runs = runs.clone();
        drop(pool.run(move || *runs.lock().unwrap() += 1).future().unwrap());
    }
    let mut queued = pool.run(|| ()).future().unwrap();
    assert_eq!([queued.cancel(), queued.cancel(), running.cancel()], [true, false, false]);
    assert_eq!(kind(queued.try_take().unwrap()), Some(ErrorKind::Cancelled));
    release.send(7).unwrap();
    assert_eq!(running.wait(Some(PATIENCE)), Ok(Ok(Ok(Ok(7)))));
    assert_eq!(Arc::into_inner(runs).unwrap().into_inner().unwrap(), 0);
}

// Rule: work that arrives just as the loop falls asleep still runs.
#[test]
fn wakes_from_another_thread_are_never_lost() {
    let (sender, receiver) = futures_channel::mpsc::unbounded();
    let (reply, replies) = mpsc::channel();
    let thread = std::thread::spawn(move || {
        (0..10_000)
            .all(|number| sender.unbounded_send(number).is_ok() && replies.recv() == Ok(number))
    });
    let relay =
        futures_lite::StreamExt::for_each(receiver, move |number| reply.send(number).unwrap());
    block_on(async |runtime| runtime.timeout(PATIENCE, runtime.spawn(relay)?).await?).unwrap();
    assert!(thread.join().unwrap());
}

#[test]
fn a_flat_job_gives_its_value_and_every_kind_of_failure_through_one_result() {
    let pool = Pool::new(PoolConfig::new().threads(1)).unwrap();
    let flat = block_on(|_| async {
        let missing = pool.call(|| std::fs::read("/no/such/file")).await;
        assert_eq!(missing.unwrap_err().kind(), std::io::ErrorKind::NotFound);
        let panicked = pool.call(|| -> bareloop::Result<()> { panic!("on purpose") }).await;
        assert_eq!(kind(panicked), Some(ErrorKind::Panicked));
        let file = pool.open("Cargo.toml", Access::Read).flat().await?;
        assert!(file.size().flat().await? > 0);
        let seven = pool.run(|| 7).flat().await?;
        pool.shutdown();
        assert_eq!(kind(pool.call(|| Ok(())).await), Some(ErrorKind::Closed));
        Ok(seven)
    });
    assert_eq!(flat, Ok(7));
}

#[test]
fn other_threads_sleep_and_spawn_on_a_loop_that_is_asleep() {
    let sum = block_on(async |runtime| {
        let (sender, receiver) = futures_channel::mpsc::unbounded();
        for _ in 0..2 {
            let (remote, sender) = (runtime.remote(), sender.clone());
            std::thread::spawn(move || {
                futures_lite::future::block_on(async {
                    let mut sum = 0;
                    for number in 0..300 {
                        remote.sleep(Duration::from_micros(number % 7)).await.unwrap();
                        sum += remote.spawn(async move { number }).unwrap().await.unwrap();
                        remote.spawn(std::future::pending::<()>()).unwrap().abort();
                    }
                    sender.unbounded_send(sum).unwrap();
                })
            });
        }
        drop(sender);
        let sums = futures_lite::StreamExt::fold(receiver, 0, |all, sum| all + sum);
        runtime.timeout(bareloop_tests::client::PATIENCE, sums).await
    });
    assert_eq!(sum, Ok(299 * 300));
}
