//! Ranges of files, through TLS.

use bareloop::file::{File, PoolConfig};

use super::super::files::SHRANK;
use super::*;

const LEN: usize = 600_000;

// Rule: `sendfile` does not go round a transport.
#[test]
fn a_file_on_a_channel_passes_the_transport_and_a_short_one_gets_no_close_notify() {
    each_version(|config, client| {
        for (is_cached, end) in [(true, LEN), (false, LEN), (true, LEN + 1)] {
            let mut rig = rig_over(config, as_server, echo);
            let (mut disk, contents) = (rig.disk(PoolConfig::new()), pattern(1, LEN));
            let (file, mut peer) =
                (disk.create(&contents, is_cached), rig.connect_tls(client.clone()));
            let id = only_channel(&mut rig);
            let mut context = rig.event_loop.context();
            let mut channel = context.channel(id).unwrap();
            channel.write(b"<").and_then(|()| channel.write_file(&file, 3..end as u64)).unwrap();
            channel.write(b">").map(|()| channel.close()).unwrap();
            rig.until_with(&mut disk, |_| (peer.pump(), peer.raw.end.is_some()).1);
            assert!(!contains(&peer.raw.received, &contents[100..116]));
            if end == LEN {
                rig.assert_ends_whole(&mut peer, &[b"<", &contents[3..], b">"].concat());
            } else {
                rig.assert_ends_cut(&mut peer);
                assert_eq!(rig.errors_of(0), [SHRANK]);
            }
        }
    });
}

// Rule: `sendfile` does not go round a transport.
#[test]
fn a_file_on_an_async_stream_passes_the_transport_and_a_short_one_gets_no_close_notify() {
    each_version(|_, client| {
        for (is_cached, end) in [(true, LEN), (false, LEN), (true, LEN + 1)] {
            let (sender, file) = futures_channel::oneshot::channel::<File<P>>();
            let (mut rig, handle, mut peer) =
                tasks::connected(client.clone(), async move |_, stream| {
                    stream.write_file(&file.await.unwrap(), 3..end as u64).await?;
                    stream.shutdown_output().await
                });
            let (mut disk, contents) = (rig.disk(PoolConfig::new()), pattern(1, LEN));
            sender.send(disk.create(&contents, is_cached)).unwrap();
            rig.until_with(&mut disk, |_| (peer.pump(), peer.raw.end.is_some()).1);
            if end == LEN {
                rig.assert_ends_whole(&mut peer, &contents[3..]);
            } else {
                rig.assert_ends_cut(&mut peer);
                assert_eq!(tasks::outcome(&mut rig, handle), Err(SHRANK));
            }
        }
    });
}
