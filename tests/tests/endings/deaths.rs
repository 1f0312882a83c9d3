//! A process that dies in mid-reply. The test starts itself again, to be that process.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::*;

const APIS: [&str; 5] = ["channel", "boss", "task", "port", "connect"];

/// Writes half a reply to each client, in the given API.
fn serve(api: &str, listener: Listener) -> Result<()> {
    let half = || OnRead(|channel, _| channel.write(b"half"));
    match api {
        "channel" => Server::from_listener(listener).run(half),
        "boss" => Server::from_listener(listener).workers(2).run(half),
        "task" => Server::from_listener(listener).run_async(RuntimeConfig::new(), |_| {
            async |mut stream: AsyncStream| {
                stream.read(&mut [0]).await?;
                stream.write_all(b"half").await?;
                std::future::pending::<Result<()>>().await
            }
        }),
        _ => {
            let (listener, mut held) = (Port::global()?.listen(listener)?, Vec::new());
            loop {
                let stream = listener.accept().future()?.wait(None)?.result?;
                stream.read([0]).future()?.wait(None)?;
                held.push(stream.write_all(b"half").future()?.wait(None)?);
            }
        }
    }
}

/// Serves once a line has come on standard input, and dies as the next line says.
fn be_the_victim(role: &str) -> Result<()> {
    let mut lines = std::io::stdin().lines().map(Result::unwrap);
    let (api, is_inherited) = role.split_once(' ').unwrap();
    let listener = match is_inherited {
        "true" => std::net::TcpListener::bind("127.0.0.1:0")?.try_into()?,
        _ => Listener::bind("127.0.0.1:0")?,
    };
    eprintln!("{}", listener.local_address()?);
    let (api, target) = (api.to_owned(), lines.next().unwrap());
    std::thread::spawn(move || match &*api {
        "connect" => task::block_on(async |runtime| {
            let mut stream = runtime.connect(&*target).await?;
            stream.write_all(b"half").await?;
            std::future::pending().await
        }),
        _ => serve(&api, listener),
    });
    if lines.next().unwrap() == "abort" { std::process::abort() } else { std::process::exit(1) }
}

// Rule: the death of the process resets its peers.
#[test]
fn a_process_that_dies_in_mid_reply_resets_its_peers() {
    if let Ok(role) = std::env::var("VICTIM") {
        return be_the_victim(&role).unwrap();
    }
    let deaths = [("kill", false), ("kill", true), ("abort", false), ("exit", false)];
    for (api, (death, is_inherited)) in APIS.into_iter().flat_map(|api| deaths.map(|it| (api, it)))
    {
        let mut victim = Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "dies_in_mid_reply"])
            .env("VICTIM", format!("{api} {is_inherited}"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = BufReader::new(victim.stderr.take().unwrap()).lines();
        let address = said.next().unwrap().unwrap().parse().unwrap();
        let ask = || {
            let mut client = connect(address);
            client.write_all(b"?").map(|()| client).unwrap()
        };

        // The first client is in the backlog before the server has had a say about its socket.
        let (own, mut peers) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), vec![ask()]);
        writeln!(victim.stdin.as_ref().unwrap(), "{}", own.local_addr().unwrap()).unwrap();
        if api == "connect" {
            peers = vec![own.accept().unwrap().0];
        }
        expect(&peers[0], b"half");
        for _ in 0..if api == "connect" { 0 } else { 3 } {
            peers.push(ask());
            expect(peers.last().unwrap(), b"half");
        }

        match death {
            "kill" => victim.kill().unwrap(),
            _ => writeln!(victim.stdin.as_ref().unwrap(), "{death}").unwrap(),
        }
        let _orders = victim.stdin.take();
        victim.wait().unwrap();
        for peer in peers {
            assert_eq!(read_to_end(peer), Err(ErrorKind::ConnectionReset), "{api}, {death}");
        }
    }
}

#[test]
fn a_bare_stream_and_one_that_is_converted_to_std_end_cleanly_when_dropped() {
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    for converts in [false, true] {
        let client = connect(ip(listener.local_address().unwrap()));
        let stream = std::iter::repeat_with(|| listener.accept()).flatten().next().unwrap();
        stream.write(b"whole").unwrap();
        if converts {
            drop(TcpStream::from(stream))
        } else {
            drop(stream)
        }
        assert_eq!(read_to_end(client), Ok(5));
    }
}
