//! Answers each datagram with copies of it, as many as its first byte says. The argument names the API.

use bareloop::{Channel, ChannelConfig, Datagram, EventLoop, Handler, Result};
use bareloop_contestants::{ADDRESS, announce, tokio_runtime};

struct Copies;

impl Handler for Copies {
    fn read(&mut self, channel: &mut Channel<'_>, bytes: &[u8]) -> Result<()> {
        (0..bytes[0]).try_for_each(|_| channel.write(bytes))
    }
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (socket, mut buffer) = (std::net::UdpSocket::bind(ADDRESS)?, vec![0; 65_536]);
    socket.set_nonblocking(true)?;
    announce(socket.local_addr()?);
    match std::env::args().nth(1).as_deref() {
        Some("bareloop") => {
            let mut event_loop = EventLoop::builder().serve(ChannelConfig::new(), || Copies)?;
            event_loop
                .context()
                .adopt(Datagram::try_from(socket)?)
                .map_err(bareloop::Error::from)?;
            Ok(event_loop.run()?)
        }
        Some("bareloop-async") => Ok(bareloop::task::block_on(async |runtime| {
            let socket = runtime.adopt_datagram(socket.try_into()?)?;
            loop {
                let (len, sender) = socket.receive_from(&mut buffer).await?;
                for _ in 0..buffer[0] {
                    socket.send_to(&buffer[..len], sender).await?;
                }
            }
        })?),
        _ => tokio_runtime().block_on(async {
            let socket = tokio::net::UdpSocket::from_std(socket)?;
            loop {
                let (len, sender) = socket.recv_from(&mut buffer).await?;
                for _ in 0..buffer[0] {
                    socket.send_to(&buffer[..len], sender).await?;
                }
            }
        }),
    }
}
