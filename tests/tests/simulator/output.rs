//! Rules of the outbound path that need an exact clock or exact buffer sizes.

use super::*;

/// Does one thing when its channel opens.
struct OnOpen(fn(&mut Channel<'_>) -> Result<()>);

impl Handler for OnOpen {
    fn open(&mut self, channel: &mut Channel<'_>) -> Result<()> {
        self.0(channel)
    }

    fn read(&mut self, _: &mut Channel<'_>, _: &[u8]) -> Result<()> {
        Ok(())
    }
}

fn serve(
    config: ChannelConfig,
    open: fn(&mut Channel<'_>) -> Result<()>,
    script: impl FnOnce(Script) -> Script,
) -> Simulation {
    let mut sim = on(Backend::Epoll);
    let address = sim.serve(config, move || OnOpen(open)).unwrap();
    sim.client(script(Script::connect(address)));
    sim.run().unwrap();
    sim
}

#[test]
fn a_write_timeout_spares_a_slow_reader_of_a_lent_buffer() {
    let open = |channel: &mut Channel<'_>| {
        channel.set_write_timeout(Some(10 * MILLISECOND));
        Ok(channel.write_buffer(vec![0; 500_000])?)
    };
    let read = |script: Script| script.read_slowly(30_000, 4 * MILLISECOND).receive(500_000);
    assert!(serve(ChannelConfig::new(), open, read).elapsed() > 50 * MILLISECOND);
}

/// Acts on a channel that is still connecting, and so can send nothing. Returns the run's syscalls.
fn connecting(config: ChannelConfig, act: impl FnOnce(&mut Channel<'_>)) -> Vec<&'static str> {
    let mut sim = on(Backend::Epoll);
    let address = sim.serve(ChannelConfig::new(), || Echo).unwrap();
    let mut event_loop = sim.builder().serve(config, || OnOpen(|_| Ok(()))).unwrap();
    act(&mut event_loop.context().connect(address, MILLISECOND).unwrap());
    sim.spawn_loop("client", event_loop);
    sim.run().unwrap();
    syscalls_since(&sim, Duration::ZERO)
}

#[test]
fn the_high_watermark_and_the_cap_can_each_be_reached_exactly() {
    let config = ChannelConfig::new().chunk_size(100).watermarks(200, 500).max_output(1000);
    connecting(config, |channel| {
        channel.write(&[0; 500]).unwrap();
        assert!(channel.is_writable());
        channel.write(&[0]).unwrap();
        assert!(!channel.is_writable());
    });
    connecting(config, |channel| {
        channel.write(&[0; 1000]).unwrap();
        // A whole reply fits behind as much as the high watermark.
        channel.write(&[0; 500]).unwrap();
        assert!(channel.write(&[0]).unwrap_err().to_string().contains("max_output"));
    });
    connecting(config.shared_chunks(2), |channel| {
        channel.write(&[0; 300]).unwrap();
        assert!(channel.write(&[0; 700]).unwrap_err().to_string().contains("shared_chunks"));
    });
}

#[test]
fn only_a_callbacks_first_write_of_more_than_a_chunk_goes_straight_to_the_kernel() {
    let open = |channel: &mut Channel<'_>| {
        let queued = [100, 101, 101].map(|len| {
            channel.write(&vec![0; len]).unwrap();
            channel.queued()
        });
        assert_eq!(queued, [100, 0, 101]);
        Ok(())
    };
    serve(ChannelConfig::new().chunk_size(100), open, |script| script.receive(302));
}

#[test]
fn every_write_above_the_high_watermark_goes_straight_to_the_kernel() {
    let open = |channel: &mut Channel<'_>| {
        let queued = [501, 501, 500].map(|len| {
            channel.write(&vec![0; len]).unwrap();
            assert!(!channel.is_writable());
            channel.queued()
        });
        assert_eq!(queued, [0, 0, 500]);
        Ok(())
    };
    let config = ChannelConfig::new().chunk_size(100).watermarks(200, 500);
    serve(config, open, |script| script.receive(1502));
}

#[test]
fn sixty_four_lent_buffers_leave_in_one_send() {
    let open = |channel: &mut Channel<'_>| (0..64).try_for_each(|_| Ok(channel.write_buffer("x")?));
    let sim = serve(ChannelConfig::new(), open, |script| script.receive(64));
    assert_eq!(sim.trace().syscalls("sendmsg"), 1);
}

#[test]
fn the_buffers_of_one_send_are_dropped_in_one_step() {
    let waits = |open| {
        let sim = serve(ChannelConfig::new().turn_budget(1), open, |script| script.receive(16));
        syscalls_since(&sim, Duration::ZERO).iter().filter(|name| name.contains("wait")).count()
    };
    let one = waits(|channel| Ok(channel.write_buffer([0; 16])?));
    assert_eq!(waits(|channel| (0..16).try_for_each(|_| Ok(channel.write_buffer([0])?))), one);
}

#[test]
fn a_close_while_connecting_waits_for_the_connection_only_if_there_is_output() {
    let calls = |bytes: &[u8]| {
        connecting(ChannelConfig::new(), |channel| {
            channel.write(bytes).unwrap();
            channel.close();
        })
    };
    assert!(calls(b"x").contains(&"send") && !calls(b"").contains(&"shutdown"));
}
