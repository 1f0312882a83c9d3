//! Memory for each connection, and the size of a binary.

use tempfile::NamedTempFile;

use super::Findings;
use crate::contestant::Contestant::{self, Bareloop, Mio, Tokio};
use crate::contestant::ECHOES;
use crate::options::Options;
use crate::placement::Placement;
use crate::programs::{self, output_of, text};
use crate::rounds::{Entrant, enter, tabulate};
use crate::station::Station;
use crate::table::Unit;
use crate::target::Bound::AtMost;
use crate::target::Target;

const CONNECTIONS: usize = 10_000;

/// Resident bytes and address space, with room for just `connections`, each of which has echoed.
fn usage(contestant: Contestant, connections: usize) -> Result<[f64; 2], String> {
    let station = Station::start(&contestant.echo(connections)?, Placement::Together, connections)?;
    station.settle();
    assert!(station.server.descriptors() > connections, "{contestant:?} has dropped connections");
    Ok(["RssAnon", "VmData"].map(|field| station.server.status(field) as f64 * 1024.0))
}

/// It compares two processes, so that what a server sets up in advance is counted too.
pub fn memory(options: &Options) -> Findings {
    let growths = enter(options, &ECHOES, |contestant| {
        let (one, many) = (usage(contestant, 1)?, usage(contestant, CONNECTIONS)?);
        Ok([0, 1].map(|field| (many[field] - one[field]) / (CONNECTIONS - 1) as f64))
    });
    let table = |quantity, field: usize| {
        let pick = |growth: &Entrant<[f64; 2]>| {
            Entrant::variant(growth.name, growth.subject.clone().map(|figures| figures[field]))
        };
        tabulate(quantity, Unit::Bytes, growths.iter().map(pick).collect())
    };
    let resident = table("Resident memory", 0);
    let measured = resident.value("bareloop");
    let targets = vec![Target::new("Resident memory", Unit::Bytes, AtMost(128.0), measured)];
    Findings { tables: vec![resident, table("Address space, touched or not", 1)], targets }
}

fn stripped_size(contestant: Contestant) -> Result<f64, String> {
    let size = |path: &str| std::fs::metadata(path).unwrap().len() as f64;
    if contestant == Bareloop {
        // Its own profile strips it.
        return Ok(size(&programs::bare_example()?[0]));
    }
    let copy = NamedTempFile::new().unwrap();
    output_of(&["strip", "-o", &text(copy.path()), &contestant.echo(1)?[0]])?;
    Ok(size(&text(copy.path())))
}

pub fn size(options: &Options) -> Findings {
    let sizes = enter(options, &[Bareloop, Mio, Tokio], stripped_size);
    let table = tabulate("Stripped size", Unit::Bytes, sizes);
    let target = Target::new("Size", Unit::Bytes, AtMost(65_536.0), table.value("bareloop"));
    Findings { tables: vec![table], targets: vec![target] }
}
