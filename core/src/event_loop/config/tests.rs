use super::*;

#[test]
fn the_allowance_follows_nettys_formula() {
    let micros = |ratio| {
        TaskShare::Ratio(ratio).allowance(Duration::from_micros(800)).map(|time| time.as_micros())
    };
    assert_eq!(
        [1, 20, 50, 80, 100].map(micros),
        [Some(79_200), Some(3200), Some(800), Some(200), None]
    );
}
