#[cfg(unix)]
mod databases;
#[cfg(unix)]
mod git;
mod texts;

use super::listing::{Listing, Slot};
use crate::fuzz;

#[test]
fn a_listing_that_can_be_read_is_written_so_that_it_reads_the_same() {
    let mut listing = Listing::default();
    listing
        .slots
        .extend([c".env", c"Cargo.toml", c"src"].map(|name| Slot::new(name.to_owned(), name == c"src")));
    let valid = listing.to_bytes();
    assert_eq!(Listing::parse(&valid).unwrap().to_bytes(), valid);
    fuzz::run("listings", 5_000, |mutator| {
        let Some(written) = Listing::parse(&mutator.binary(&valid, 40)).map(|listing| listing.to_bytes())
        else {
            return;
        };
        assert_eq!(Listing::parse(&written).unwrap().to_bytes(), written);
    });
}
