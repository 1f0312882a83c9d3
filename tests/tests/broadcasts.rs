//! One message to many channels, from other threads and across loops.

use std::io::Write;
use std::net::TcpStream;
use std::sync::{Arc, mpsc};

use bareloop::pipeline::{Inbound, LengthEncoder, LengthPrefixed, Next, Notice, Pipeline};
use bareloop::sim::{Happening, Script, SimConfig, Simulation};
use bareloop::*;
use bareloop_tests::client::{PATIENCE, connect, expect, pattern, phone};

/// Joins its groups, passes its handle on, and writes each frame to the group that its first byte names.
struct Member(Arc<[ChannelGroup]>, mpsc::Sender<ChannelHandle>);

impl Inbound<[u8], [u8]> for Member {
    type Out = ();

    fn read<'c>(&mut self, frame: &[u8], next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        next.channel().write_to_others(&self.0[usize::from(frame[0])], Arc::<[u8]>::from(frame))?;
        Ok(())
    }

    fn notice<'c>(&mut self, notice: Notice, next: &mut impl Next<'c, (), [u8]>) -> Result<()> {
        if notice == Notice::Open {
            self.0.iter().try_for_each(|group| next.channel().join(group).map(drop))?;
            self.1.send(next.channel().handle()).unwrap();
        }
        next.notice(notice)
    }
}

fn member(groups: Arc<[ChannelGroup]>, opened: mpsc::Sender<ChannelHandle>) -> impl Handler {
    Pipeline::new()
        .decode(LengthPrefixed::<1024, 2>)
        .outbound(LengthEncoder::<2>)
        .inbound(Member(groups, opened))
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

/// Every other member is a phone.
fn start(groups: usize, members: usize) -> (RunningServer, Arc<[ChannelGroup]>, Vec<TcpStream>) {
    let groups: Arc<[_]> = (0..groups).map(|_| ChannelGroup::new(3).unwrap()).collect();
    let (shared, (opened, handles)) = (groups.clone(), mpsc::channel());
    let server = Server::bind("127.0.0.1:0").unwrap().workers(3);
    let server = server.serve(move || member(shared.clone(), opened.clone())).unwrap();
    let address = server.handle().local_address().ip().unwrap();
    let streams = (0..members).map(|number| [connect, phone][number % 2](address)).collect();
    assert_eq!(handles.iter().take(members).count(), members);
    (server, groups, streams)
}

#[test]
fn a_threads_messages_reach_members_on_three_loops_in_order_and_through_their_encoders() {
    let ((_server, groups, streams), bytes) = (start(1, 6), pattern(0, 3_000_000));
    let expected: Vec<u8> = bytes.chunks(1000).flat_map(framed).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for message in bytes.chunks(1000) {
                assert_eq!(groups[0].write(Arc::<[u8]>::from(message)).unwrap(), 6);
                groups[0]
                    .room()
                    .unwrap()
                    .map(|mut room| room.wait(Some(PATIENCE)))
                    .transpose()
                    .unwrap();
            }
            groups[0].close().unwrap();
        });
        for mut stream in &streams {
            expect(stream, &expected);
            assert_eq!(std::io::Read::read(&mut stream, &mut [0]).unwrap(), 0);
        }
    });
}

#[test]
fn a_flood_of_tiny_messages_to_many_groups_keeps_its_order_and_is_never_refused() {
    let (_server, _groups, streams) = start(50, 4);
    let frames: Vec<u8> =
        (0..60_000u32).flat_map(|it| framed(&[(it % 50) as u8, (it / 50) as u8])).collect();
    std::thread::scope(|scope| {
        scope.spawn(|| (&streams[0]).write_all(&frames).unwrap());
        for piece in frames.chunks(4096) {
            streams[1..].iter().for_each(|stream| expect(stream, piece));
        }
    });
}

#[test]
fn a_burst_of_writes_through_handles_is_gathered_into_few_sends() {
    let (mut sim, (opened, handles)) = (Simulation::new(SimConfig::new()), mpsc::channel());
    let address =
        sim.serve(ChannelConfig::new(), move || member(Arc::new([]), opened.clone())).unwrap();
    (0..200).for_each(|_| _ = sim.client(Script::connect(address).expect("news".repeat(50))));
    sim.run_for(std::time::Duration::from_secs(1)).unwrap();
    let handles: Vec<_> = handles.try_iter().collect();
    let mut targets = handles.iter().cycle().take(50 * 200).peekable();
    while targets.peek().is_some() {
        while targets.next_if(|to| to.write("news").map_err(Rejected::into_inner).is_ok()).is_some()
        {
        }
        sim.run_for(std::time::Duration::from_millis(100)).unwrap();
    }
    sim.run().unwrap();
    let is_send =
        |happening: &Happening| matches!(happening, Happening::Syscall { name: "send", .. });
    let sends = sim.trace().records().iter().filter(|record| is_send(&record.happening)).count();
    assert!((200..=50 * 200 / 4).contains(&sends), "{sends} sends");
}
