//! Connects to a name or to several addresses, from channels and from tasks.

use std::net::SocketAddr;

use bareloop::transport::{Over, Transport, Wire};

use super::*;

const STAGGER: Duration = Duration::from_millis(250);

/// Addresses that accept, refuse and never answer.
struct Peers {
    listener: Listener<P>,
    open: SocketAddr,
    refusing: SocketAddr,
    silent: SocketAddr,
    _kept: (Listener<P>, Vec<Stream<P>>),
}

fn listen(platform: &P, options: SocketOptions) -> (Listener<P>, SocketAddr) {
    let listener = Listener::bind_with(platform, "127.0.0.1:0", options).unwrap();
    let address = listener.local_address().unwrap().ip().unwrap();
    (listener, address)
}

fn await_input(platform: &P, source: &impl Source<P>) {
    observe(platform, source, Interest::READ, |_| true);
}

impl Peers {
    fn new(platform: &P) -> Self {
        let connect = |address| Stream::connect_with(platform, address, PLAIN).unwrap();
        let (full, silent) = listen(platform, PLAIN.backlog(1));
        let kept = Vec::from([silent; 4].map(connect));
        await_input(platform, &full);
        // A connection has a port of its own, which nothing listens on and no other test is given.
        let refusing = kept[0].local_address().unwrap().ip().unwrap();
        let (listener, open) = listen(platform, PLAIN);
        Self { listener, open, refusing, silent, _kept: (full, kept) }
    }
}

/// Only Linux leaves a connect to a full backlog unanswered.
fn has_silent_peers() -> bool {
    name_of_kernel() == "Linux"
}

/// Connects from one of the APIs, and returns the error, if any, and how long it took.
fn dial(
    api: Option<Trigger>,
    platform: &P,
    to: &(impl ToAddress + ?Sized),
    timeout: Duration,
) -> (Option<ErrorKind>, Duration) {
    let began = now(platform);
    let Some(trigger) = api else {
        let outcome = run_async(platform, async |runtime| {
            runtime.timeout(timeout, runtime.connect(to)).await??.write_all(b"early").await
        });
        return (kind(outcome), now(platform) - began);
    };
    let mut rig = Rig::on(platform, LoopConfig::new(), ChannelConfig::new().trigger(trigger));
    rig.context().connect(to, timeout).unwrap().write(b"early").unwrap();
    rig.until(|rig| !rig.calls.get().is_empty());
    let took = now(platform) - began;
    rig.assert_idle();
    match rig.calls.get()[..] {
        [Call::Open] => (None, took),
        [Call::Error(kind), Call::Closed] => (Some(kind), took),
        ref calls => panic!("{calls:?}"),
    }
}

/// Channels with each trigger, and a task.
const APIS: [Option<Trigger>; 3] = [Some(Trigger::Edge), Some(Trigger::Level), None];

#[test]
fn a_name_or_a_port_alone_reaches_a_server_that_has_only_one_of_its_addresses() {
    for api in APIS {
        let platform = platform();
        let (listener, address) = listen(&platform, PLAIN);
        for host in ["localhost", "LocalHost", ""] {
            let text = format!("{host}:{}", address.port());
            assert_eq!(dial(api, &platform, &text, PATIENCE).0, None, "{text}");
            await_input(&platform, &listener);
            let (peer, mut bytes) = (listener.accept().unwrap(), [0; 5]);
            await_input(&platform, &peer);
            assert_eq!((peer.read(&mut bytes), &bytes), (Ok(5), b"early"));
        }
    }
}

// Rule: a dead address does not use up the timeout.
#[test]
fn the_next_address_is_tried_at_once_after_a_refusal_and_after_250_ms_of_silence() {
    for api in APIS {
        let platform = platform();
        let Peers { open, refusing, silent, .. } = &Peers::new(&platform);
        let is_virtual = size_of::<P>() > 0;
        let (error, took) = dial(api, &platform, &[*refusing, *open][..], PATIENCE);
        assert!(error.is_none() && (took < STAGGER || !is_virtual), "{error:?} {took:?}");
        if has_silent_peers() {
            let (error, took) = dial(api, &platform, &[*silent, *refusing, *open][..], PATIENCE);
            assert!(error.is_none() && took >= STAGGER, "{error:?} {took:?}");
            assert!(took < STAGGER * 2 || !is_virtual, "{took:?}");
        }
    }
}

#[test]
fn no_address_is_tried_after_one_has_won() {
    for api in APIS {
        let platform = platform();
        let [(_first, open), (second, spare)] = [(); 2].map(|()| listen(&platform, PLAIN));
        let (error, took) = dial(api, &platform, &[open, spare][..], PATIENCE);
        assert!(error.is_none() && (took >= STAGGER || second.accept().is_err()));
    }
}

#[test]
fn a_dial_fails_when_its_last_address_does_or_at_its_one_deadline() {
    for api in APIS {
        let platform = platform();
        let Peers { refusing, silent, open, .. } = &Peers::new(&platform);
        let refused = dial(api, &platform, &[*refusing][..], PATIENCE).0;
        assert_eq!(refused, Some(ErrorKind::ConnectionRefused));
        if has_silent_peers() {
            let (error, took) = dial(api, &platform, &[*refusing, *silent][..], STAGGER / 10);
            assert!(error == Some(ErrorKind::TimedOut) && took >= STAGGER / 10);
            let (error, took) = dial(api, &platform, &[*silent, *open][..], STAGGER / 10);
            assert!(error == Some(ErrorKind::TimedOut) || took >= STAGGER);
        }
    }
}

#[test]
fn a_dial_that_is_given_up_frees_its_place_and_one_more_than_max_dials_is_refused() {
    let mut rig = Rig::with(LoopConfig::new(), ChannelConfig::new().max_dials(1));
    let peers = Peers::new(&rig.platform);
    let to = &[peers.silent][..];
    assert_eq!(kind(rig.context().connect(&to[..0], PATIENCE)), Some(ErrorKind::InvalidInput));
    for round in 1..=300 {
        let mut context = rig.context();
        let mut channel = context.connect(to, PATIENCE).unwrap();
        let too_early = [kind(channel.set_options(PLAIN)), kind(channel.peer_address())];
        assert_eq!(too_early, [Some(ErrorKind::NotConnected); 2]);
        let id = channel.id();
        let error = rig.context().connect(to, PATIENCE).unwrap_err();
        assert_eq!(error.to_string(), "no room to connect to a host: max_dials is 1");
        (0..round % 3).for_each(|_| _ = rig.event_loop.drive());
        rig.context().channel(id).iter_mut().for_each(Channel::close);
        rig.until(|rig| rig.calls.get().iter().filter(|it| **it == Call::Closed).count() == round);
    }
    rig.assert_idle();

    let config = RuntimeConfig::new().max_dials(1).max_sockets(1);
    let (mut event_loop, runtime) = rig.event_loop.with_runtime(config).unwrap();
    let dials = async {
        for _ in 0..300 {
            let mut connect = std::pin::pin!(runtime.connect(to));
            assert!(futures_lite::future::poll_once(&mut connect).await.is_none());
        }
        runtime.connect(&[peers.open][..]).await.map(drop)
    };
    assert_eq!(event_loop.block_on(dials), Ok(Ok(())));
}

/// Sends everything in capitals.
struct Shouting;

impl Transport for Shouting {
    fn receive(&mut self, wire: &mut Wire<'_>, buffer: &mut [u8]) -> Result<usize> {
        wire.receive(buffer)
    }

    fn send(&mut self, wire: &mut Wire<'_>, slices: &[&[u8]]) -> Result<usize> {
        wire.send(&[&slices.concat().to_ascii_uppercase()])
    }
}

#[test]
fn a_channels_transport_lies_under_the_socket_that_wins() {
    let platform = platform();
    let peers = Peers::new(&platform);
    let factory = || Over::new(|_: &mut Channel<'_>| Ok(Some(Shouting)), bareloop_examples::Echo);
    let builder = EventLoop::builder().platform(platform.to_owned());
    let mut event_loop = builder.serve(ChannelConfig::new(), factory).unwrap();
    let mut context = event_loop.context();
    let mut channel = context.connect(&[peers.refusing, peers.open][..], PATIENCE).unwrap();
    channel.write(b"early").unwrap();
    channel.when(Milestone::Written, |channel, _| channel.context().stop()).unwrap();
    event_loop.run().unwrap();
    await_input(&platform, &peers.listener);
    let (peer, mut bytes) = (peers.listener.accept().unwrap(), [0; 5]);
    await_input(&platform, &peer);
    assert_eq!((peer.read(&mut bytes), &bytes), (Ok(5), b"EARLY"));
}
