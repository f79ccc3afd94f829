#[cfg(unix)]
mod databases;
#[cfg(unix)]
mod git;
mod texts;

use super::listing::{Listing, Paged, Slot};
use crate::fuzz;

#[test]
fn a_listing_that_can_be_read_is_written_so_that_it_reads_the_same() {
    let mut listing = Listing::default();
    listing
        .slots
        .extend([c".env", c"Cargo.toml", c"src"].map(|name| Slot::new(name.to_owned(), name == c"src")));
    let packed = |listing: &Listing| match listing.to_pages().swap_remove(0) {
        Paged::Filled { page, .. } => page.data,
        Paged::Emptied { .. } => panic!("the first page is never removed"),
    };
    let valid = packed(&listing);
    assert_eq!(packed(&Listing::parse(&valid).unwrap()), valid);
    fuzz::run("listings", 5_000, |mutator| {
        let Some(written) = Listing::parse(&mutator.binary(&valid, 40)).as_ref().map(packed) else { return };
        assert_eq!(packed(&Listing::parse(&written).unwrap()), written);
    });
}
