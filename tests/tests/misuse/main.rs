//! Misuse that the crate's `unsafe` code has to withstand: what must not compile, and what compiles
//! but must do no harm.

mod compile_time;
mod mistakes;
mod run_time;
