//! Static files: `http` beside nginx, and `proxy` beside HAProxy with nginx behind both.

use bareloop_tests::server::Server;
use tempfile::TempDir;

use super::Findings;
use super::serving::{MAX_CONNECTIONS, cpu};
use crate::client::{Load, file};
use crate::contestant::Contestant::{self, Bareloop, Haproxy, Nginx};
use crate::contestant::example_server;
use crate::options::Options;
use crate::placement::Placement::Together;
use crate::placement::command;
use crate::programs::{self, Program, text};
use crate::rounds::enter;
use crate::station::Station;
use crate::target::Bound::AtMost;
use crate::target::Target;

/// A folder whose `root` has the one file.
fn site(size: usize) -> TempDir {
    let (folder, (name, contents)) = (tempfile::tempdir().unwrap(), file(size));
    let root = folder.path().join("root");
    std::fs::create_dir(&root).and_then(|()| std::fs::write(root.join(name), contents)).unwrap();
    folder
}

fn kept_alive(size: usize) -> Load {
    let (connections, rounds) = if size < 1 << 20 { (64, 32) } else { (16, 8) };
    Load::Files { connections, rounds, size }
}

fn compare(
    options: &Options,
    load: Load,
    peer: Contestant,
    program: impl Fn(Contestant) -> Program,
) -> Findings {
    let stations =
        enter(options, &[Bareloop, peer], |who| Station::start(&program(who)?, Together, 0));
    let table = cpu(options, stations, load);
    let ratio = table.ratio("bareloop", peer.name());
    let target = Target::ratio(&format!("CPU ÷ {}'s", peer.name()), AtMost(1.0), ratio);
    Findings { tables: vec![table], targets: vec![target] }
}

pub fn http<const SIZE: usize>(options: &Options) -> Findings {
    beside_nginx(options, SIZE, kept_alive(SIZE))
}

pub fn visits(options: &Options) -> Findings {
    beside_nginx(options, 4096, Load::Visits { batches: 8, size: 4096 })
}

fn beside_nginx(options: &Options, size: usize, load: Load) -> Findings {
    let folder = site(size);
    let root = text(&folder.path().join("root"));
    compare(options, load, Nginx, |contestant| match contestant {
        Nginx => programs::nginx(folder.path()),
        _ => example_server("http", MAX_CONNECTIONS, &["--root", &root]),
    })
}

pub fn proxy<const SIZE: usize>(options: &Options) -> Findings {
    let folder = site(SIZE);
    let origin = programs::nginx(folder.path())
        .map(|nginx| Server::start(&mut command(&Together.server(&nginx))));
    compare(options, kept_alive(SIZE), Haproxy, |contestant| {
        let to = origin.as_ref().map_err(Clone::clone)?.address.to_string();
        match contestant {
            Haproxy => programs::haproxy(folder.path(), &to),
            _ => example_server("proxy", MAX_CONNECTIONS, &["--to", &to]),
        }
    })
}
