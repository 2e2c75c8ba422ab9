//! What follows the first deployment: suspending, savepoints, blue/green, libraries and state backends.

mod blue_green;
mod libraries;
mod savepoints;
mod state_backends;
mod suspending;
