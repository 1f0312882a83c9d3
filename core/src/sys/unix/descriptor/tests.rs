use super::*;

#[test]
fn the_slices_of_a_call_are_cut_to_its_allowance_with_no_gap() {
    let mut allowance = Allowance(Some(5));
    let cut = [b"abc", b"def", b"ghi"].map(|slice| allowance.cut(slice));
    assert_eq!(cut, [&b"abc"[..], b"de", b""]);
}

// Rule: `EPROTOTYPE` from a send is a reset, and is not retried.
#[test]
fn eprototype_from_a_send_is_a_connection_reset() {
    assert_eq!(send_failure(Raw::PROTOTYPE).kind, ErrorKind::ConnectionReset);
    assert_eq!(send_failure(Raw::AGAIN).kind, ErrorKind::WouldBlock);
}
