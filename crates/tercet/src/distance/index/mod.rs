//! Rows that are kept, with their filters, for many searches.
//!
//! They lie in [`segment`]s that never change, of sizes that fall geometrically. A search takes a snapshot of the
//! [`state`], and a change builds what it needs aside and then swaps it in.

mod api;
#[cfg(feature = "files")]
mod file;
mod query;
mod segment;
mod state;
mod storage;

pub use self::api::Index;
pub use self::query::IndexSearch;
