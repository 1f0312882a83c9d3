use super::*;

#[test]
fn a_task_joins_a_group_and_reads_its_peers_credentials() {
    let (platform, folder) = (platform(), tempfile::tempdir().unwrap());
    run_async(&platform, async |runtime| {
        let group = [239, 255, 71, 3].into();
        let socket = Datagram::bind_with(&platform, "0.0.0.0:0", PLAIN)?;
        let loopback = socket.interface_index("lo").or_else(|_| socket.interface_index("lo0"))?;
        let socket = runtime.adopt_datagram(socket)?;
        socket.set_option(DatagramOption::MulticastInterface(loopback))?;
        socket.set_option(DatagramOption::MulticastHops(0))?;
        socket.set_option(DatagramOption::Join(group, loopback))?;
        socket.send_to(b"all", (group, socket.local_address()?.ip().unwrap().port())).await?;
        assert_eq!(socket.receive_from(&mut [0; 9]).await?.0, 3);

        let path = format!("unix:{}/socket", folder.path().display());
        let listener = Listener::bind_with(&platform, &path, PLAIN)?;
        let client = runtime.connect(&path).await?;
        assert_eq!(client.peer_credentials()?, listener.accept()?.peer_credentials()?);
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_socket_gets_only_the_groups_that_it_has_joined_itself() {
    use DatagramOption::*;

    let (platform, [own, other]) = (platform(), [5, 6].map(|last| [239, 255, 71, last].into()));
    for address in ["0.0.0.0:0", ":0"] {
        run_async(&platform, async |runtime| {
            let socket = Datagram::bind_with(&platform, address, PLAIN)?;
            let neighbour = Datagram::bind_with(&platform, "127.0.0.1:0", PLAIN)?;
            let port = socket.local_address()?.ip().unwrap().port();
            let loopback =
                socket.interface_index("lo").or_else(|_| socket.interface_index("lo0"))?;
            socket.set_option(Join(own, loopback))?;
            for option in [MulticastInterface(loopback), MulticastHops(0), Join(other, loopback)] {
                neighbour.set_option(option)?;
            }
            neighbour.send_to(b"other", (other, port))?;
            neighbour.send_to(b"own", (own, port))?;
            assert_eq!(runtime.adopt_datagram(socket)?.receive_from(&mut [0; 9]).await?.0, 3);
            Ok(())
        })
        .unwrap();
    }
}
