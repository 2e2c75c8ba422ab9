pub mod buckets;
pub mod http;
pub mod install;
pub mod jar;
