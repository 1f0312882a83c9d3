use std::process::{Command, Stdio};

use bareloop::task::RuntimeConfig;

use super::*;

#[test]
fn signals_children_pipes_and_connects_by_name_allocate_nothing_on_the_loop() {
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let to = format!("localhost:{}", listener.local_address().unwrap().ip().unwrap().port());
    let event_loop = EventLoop::builder().serve(ChannelConfig::new(), || Echo).unwrap();
    let (mut event_loop, runtime) = event_loop.with_runtime(RuntimeConfig::new()).unwrap();
    file::Pool::global().unwrap();
    let spawn = || Command::new("true").stdout(Stdio::piped()).spawn().unwrap();
    let [mut first, second] = [spawn(), spawn()];
    let (output, shared) = (first.stdout.take().unwrap(), std::io::pipe().unwrap().0);

    static TOLD: AtomicU32 = AtomicU32::new(0);
    let count = allocations(|| {
        let signals = [(); 2].map(|()| Signals::new(&[Signal::WindowChange]).unwrap());
        let [for_callback, for_task] = signals;
        let mut context = event_loop.context();
        context.on_signal(for_callback, |_, _| _ = TOLD.fetch_add(1, Relaxed)).unwrap();
        context
            .on_exit(Child::try_from(first).unwrap(), |_, _| _ = TOLD.fetch_add(1, Relaxed))
            .unwrap();
        context.adopt(Pipe::try_from(output).unwrap()).unwrap();
        context.adopt(Pipe::try_from(shared).unwrap()).unwrap();
        let connected = context.connect(&to, PATIENCE).unwrap().future(Milestone::Connected);
        let main = async {
            rustix::process::kill_process(
                rustix::process::getpid(),
                rustix::process::Signal::WINCH,
            )
            .unwrap();
            runtime.watch(for_task)?.next().await?;
            runtime.watch(Child::try_from(second)?)?.exit().await?;
            runtime.connect(&to).await?;
            while TOLD.load(Relaxed) < 2 {
                task::yield_now().await;
            }
            connected?.await
        };
        assert_eq!(event_loop.block_on(runtime.timeout(PATIENCE, main)), Ok(Ok(Ok(()))));
    });
    assert_eq!(count, 0);
}

#[test]
fn batches_of_datagrams_and_an_upstream_that_fails_allocate_nothing() {
    static FAILURES: AtomicU32 = AtomicU32::new(0);
    let [service, adopted, client] = [(); 3].map(|()| Datagram::bind("127.0.0.1:0").unwrap());
    let (folder, address) = (tempfile::tempdir().unwrap(), service.local_address().unwrap());
    let absent = format!("unix:{}/absent", folder.path().display());
    let services = Services::new(|| Echo).datagram(service, || Echo).connect(absent, || Echo);
    let event_loop = EventLoop::builder().serve_all(ChannelConfig::new(), services).unwrap();
    let (mut event_loop, runtime) = event_loop.with_runtime(RuntimeConfig::new()).unwrap();
    event_loop.on_error(|_, _| _ = FAILURES.fetch_add(1, Relaxed));

    let count = allocations(|| {
        let main = async {
            let socket = runtime.adopt_datagram(adopted)?;
            for _ in 0..8 {
                socket.send_to(b"echo", address).await?;
                client.send_to(b"ask", socket.local_address()?)?;
            }
            for _ in 0..16 {
                if let (3, sender) = socket.receive_from(&mut [0; 4]).await? {
                    socket.send_to(b"answer", sender).await?;
                }
            }
            while FAILURES.load(Relaxed) < 2 {
                runtime.sleep(Duration::from_millis(1)).await?;
            }
            Ok(())
        };
        assert_eq!(
            event_loop.block_on(runtime.timeout(PATIENCE, main)),
            Ok(Ok(Ok::<_, Error>(())))
        );
    });
    assert_eq!(count, 0);
}
