use bstr::ByteSlice;

use super::mask::{self, Values};
use crate::fuzz;

#[test]
fn a_value_that_is_found_in_a_private_file_is_masked_wherever_it_stands() {
    let files = [
        "# keys\nexport API_KEY=\"zq7Xv93kfPw2mRt8\"\nHOST=localhost\r\nPASSWORD='hunter2-again' # old\n",
        "{\n  \"token\": \"Xv93kfPw2mRt8bLc\",\n  \"url\": \"postgres://app:s3cretpass@db/app\"\n}\n",
    ];
    fuzz::run("private files' values", 200, |mutator| {
        let file = mutator.text(&files);
        let found = Values::find_in(file.as_bytes()).collect();
        let masked = Values::new(&found).unwrap().mask(file.as_bytes());
        assert!(found.iter().all(|value| file.contains(value) && !masked.contains_str(value)));
        assert!(mask::has_token(file.as_bytes()) || mask::tokens(file.as_bytes()) == file.as_bytes());
    });
}
