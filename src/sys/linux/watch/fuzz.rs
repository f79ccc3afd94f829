use super::mount_point;
use crate::fuzz;

#[test]
fn any_mount_point_is_read_back_from_its_line() {
    fuzz::run("mountinfo", 2_000, |mutator| {
        let valid = mutator.pick(&["/mnt/my disk", r"/a\040b\134", "/work/é\t1"]);
        let point = mutator.bytes(valid);
        let mut line = b"36 35 98:0 / ".to_vec();
        for &byte in &point {
            line.extend(if b" \t\n\\".contains(&byte) { format!("\\{byte:03o}").into() } else { vec![byte] });
        }
        line.extend(b" rw,noatime master:1 - ext4 /dev/root rw");
        assert_eq!(mount_point(&line).as_os_str().as_encoded_bytes(), point);
        mount_point(&mutator.bytes(line));
    });
}
