use super::*;

fn path(folder: &tempfile::TempDir, name: &str) -> std::path::PathBuf {
    folder.path().join(name)
}

/// Keeps a pool's only thread busy until the sender is dropped.
pub fn occupy(pool: &Pool) -> mpsc::Sender<()> {
    let ((release, released), (begin, began)) = (mpsc::channel::<()>(), mpsc::channel());
    pool.run(move || (begin.send(()), released.recv())).then(drop).unwrap();
    began.recv().unwrap();
    release
}

#[test]
fn a_file_is_written_measured_cut_synced_read_and_closed() {
    let (pool, folder) = (Pool::global().unwrap(), tempfile::tempdir().unwrap());
    let file = done(pool.open(path(&folder, "data"), Access::Update).future()).unwrap();
    let written = done(file.write_at(pattern(1, 100_000), 10).future());
    assert_eq!(
        (written.count, written.result, done(file.size().future())),
        (100_000, Ok(()), Ok(100_010))
    );
    assert_eq!(
        (done(file.truncate(50_010).future()), done(file.sync().future())),
        (Ok(()), Ok(()))
    );
    let read = done(file.read_at(vec![0; 80_000], 10).future());
    assert!(read.result.is_ok() && read.buffer[..read.count] == pattern(1, 100_000)[..50_000]);
    assert_eq!(
        (done(file.read_at([0], 1 << 40).future()).count, done(file.close().future())),
        (0, Ok(()))
    );

    let file = done(pool.open(path(&folder, "data"), Access::Read).future()).unwrap();
    let refused = done(file.write_at("kept", 0).future());
    assert!(
        refused.result.is_err()
            && refused.buffer == "kept"
            && done(file.read_at([0], u64::MAX).future()).result.is_err()
    );
    done(pool.open(path(&folder, "data"), Access::Replace).future()).unwrap();
    assert_eq!(done(file.size().future()), Ok(0));
}

#[test]
fn what_is_not_a_regular_file_is_refused() {
    let (pool, folder) = (Pool::global().unwrap(), tempfile::tempdir().unwrap());
    let open = |name: &str| kind(done(pool.open(path(&folder, name), Access::Read).future()));
    assert_eq!(open("absent"), Some(ErrorKind::NotFound));
    assert_eq!(
        [open("."), open("a\0b"), open(&"x".repeat(2000))],
        [Some(ErrorKind::InvalidInput); 3]
    );
}

#[test]
fn a_closure_gives_its_value_and_a_panic_costs_no_thread() {
    let pool = Pool::new(PoolConfig::new().threads(1)).unwrap();
    assert_eq!(kind(done(pool.run(boom).future())), Some(ErrorKind::Panicked));
    pool.run(|| ()).then(|_| boom()).unwrap();
    assert_eq!(
        done(pool.run(|| std::thread::current().name().map(String::from)).future()),
        Ok(Some("bareloop-pool-0".into()))
    );
}

#[test]
fn a_full_queue_returns_the_buffer() {
    let (pool, folder) = (
        Pool::new(PoolConfig::new().threads(1).max_jobs(2)).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let file = done(pool.open(path(&folder, "data"), Access::Update).future()).unwrap();
    let (release, queued) = (occupy(&pool), file.write_at("first", 0).future());
    let refused = file.write_at("second", 0).then(drop).unwrap_err();
    assert_eq!(
        (refused.to_string(), refused.into_inner()),
        ("the pool is full: max_jobs is 2".into(), "second")
    );
    drop(release);
    assert_eq!(done(queued).count, 5);
}

#[test]
fn a_result_reaches_its_loop_though_the_queue_has_filled_meanwhile() {
    let pool = Pool::new(PoolConfig::new().threads(1)).unwrap();
    let mut event_loop =
        EventLoop::builder().config(LoopConfig::new().max_tasks(2)).build().unwrap();
    let (handle, (sender, results)) = (event_loop.handle(), mpsc::channel());
    let deliver = move |_: &mut Context<'_>, value| {
        sender.send((value, std::thread::current().id())).unwrap()
    };
    pool.run(|| 7).on_loop(&handle, deliver).unwrap();
    handle.post(|_| ()).unwrap();
    assert_eq!(pool.run(|| 8).on_loop(&handle, |_, _| ()).unwrap_err().into_inner()(), 8);
    // The one thread has delivered the first result by the time that it has done this.
    done(pool.run(|| ()).future()).unwrap();
    event_loop.turn().unwrap();
    assert_eq!(results.try_recv(), Ok((Ok(7), std::thread::current().id())));
}

// Rule: a file write that a shutdown drops is not reported as done.
#[test]
fn at_shutdown_only_a_write_that_was_made_succeeds_and_the_rest_get_an_error() {
    let (pool, folder) =
        (Pool::new(PoolConfig::new().threads(1)).unwrap(), tempfile::tempdir().unwrap());
    let file = done(pool.open(path(&folder, "data"), Access::Update).future()).unwrap();
    let made = file.write_at("made", 0).future();
    let (release, queued) = (occupy(&pool), file.write_at("lost", 0).future());
    std::thread::scope(|scope| {
        scope.spawn(|| pool.shutdown());
        while !file
            .size()
            .then(drop)
            .is_err_and(|refused| refused.error().kind() == ErrorKind::Closed)
        {}
        drop(release);
    });
    let (made, queued) = (done(made), done(queued));
    assert_eq!(
        (made.result, kind(queued.result), queued.buffer),
        (Ok(()), Some(ErrorKind::Closed), "lost")
    );
    assert_eq!(std::fs::read(path(&folder, "data")).unwrap(), b"made");
}

// Rule: a pool that can start no thread fails at once, so no job waits for ever.
#[test]
fn a_pool_that_can_start_no_thread_fails_at_once() {
    assert_eq!(
        Pool::new(PoolConfig::new().stack_size(usize::MAX - usize::MAX / 16))
            .unwrap_err()
            .to_string(),
        "cannot start a thread"
    );
    assert_eq!(kind(Pool::new(PoolConfig::new().threads(0))), Some(ErrorKind::InvalidInput));
}

#[test]
fn reading_a_file_writing_it_to_a_socket_and_closing_delivers_every_byte() {
    fn pump(file: file::File, stream: PortStream, mut buffer: Vec<u8>, offset: u64) {
        buffer.resize(100_000, 0);
        let send = move |file, mut read: file::Transfer<Vec<u8>>| {
            read.buffer.truncate(read.count);
            if read.count > 0 {
                stream
                    .write_all(read.buffer)
                    .then(move |sent| {
                        pump(file, sent.stream, sent.buffer, offset + sent.count as u64)
                    })
                    .unwrap();
            }
        };
        file.read_at(buffer, offset).then(move |read| send(file, read)).unwrap();
    }
    let (folder, listener) =
        (tempfile::tempdir().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    std::fs::write(path(&folder, "data"), pattern(2, 20_000_001)).unwrap();
    let file =
        done(Pool::global().unwrap().open(path(&folder, "data"), Access::Read).future()).unwrap();
    let stream = Port::global()
        .unwrap()
        .connect(listener.local_addr().unwrap())
        .unwrap()
        .future()
        .unwrap()
        .wait(None)
        .unwrap();
    pump(file, stream.unwrap(), Vec::new(), 0);
    let mut received = Vec::new();
    std::io::Read::read_to_end(&mut listener.accept().unwrap().0, &mut received).unwrap();
    assert!(received == pattern(2, 20_000_001));
}
