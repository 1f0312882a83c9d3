use super::*;

#[test]
fn an_ip_address_reads_back_as_it_was_written() {
    for text in ["192.0.2.1:258", "[2001:db8::1]:258", "[fe80::1%772]:9", "[::ffff:192.0.2.1]:0"] {
        let address: SocketAddr = text.parse().unwrap();
        assert_eq!(from_raw(Some(address.into())).ip(), Some(address));
    }
}

// Rule: a padded or blank Unix address does not panic.
#[test]
fn a_padded_unix_address_reads_as_its_path_and_a_blank_one_as_unnamed() {
    let read = |field: &[u8]| unix_path(field, Dialect::Darwin).unwrap_or(UnixPath::UNNAMED);
    assert_eq!(read(&[0; 14]), UnixPath::UNNAMED);
    for field in [&b"/a"[..], b"/a\0", b"/a\0\0\0", b"/a\0junk"] {
        assert_eq!(read(field).as_bytes(), b"/a");
    }
}
