use std::string::ToString;

use super::*;

#[test]
fn each_shape_prints_its_number_in_full() {
    for limit in [0, 7, 10, 1024, u32::MAX] {
        assert_eq!(Error::full("limit", limit).to_string(), std::format!("limit is {limit}"));
    }
    assert_eq!(
        Error::call(ErrorKind::BrokenPipe, 32, "write").to_string(),
        "write: broken pipe (os error 32)"
    );
    assert_eq!(Error::call(ErrorKind::BrokenPipe, 0, "write").to_string(), "write: broken pipe");
}
